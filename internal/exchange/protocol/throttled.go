package protocol

// onThrottled repeats the outcomes soon, and not only when their results are overdue, which would be too late to count.
// The pause is a small part of the timeout, but grows with it, since the hub keeps each refusal.
func (s *step) onThrottled() {
	if soon := s.now().Add(s.Terms.margin()); s.End == "" && soon < s.RepeatAt {
		s.RepeatAt, s.changed = soon, true
	}
}
