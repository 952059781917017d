package runner

import "time"

func (w *Writer) Enqueue(element []byte, delay time.Duration) Pending {
	return w.enqueue(element, delay)
}

func (w *Writer) Hurry() { w.hurry() }
