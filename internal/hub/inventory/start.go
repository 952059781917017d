package inventory

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

// RecordStart notes that the owner's input may begin at a sequence, before retention removes what precedes it.
// With 0 it notes the present start, unless one is noted already.
func (o Owner) RecordStart(ctx context.Context, first uint64) error {
	input, err := o.Input(ctx)
	if err != nil {
		return err
	}
	info := input.CachedInfo()
	if noted := recordedStart(info); noted > 0 && noted >= first {
		return nil
	}
	config := info.Config
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, info.Config.Metadata)
	config.Metadata[machine.RetainedFrom] = strconv.FormatUint(max(first, info.State.FirstSeq, 1), 10)
	_, err = o.JS.UpdateStream(ctx, config)
	return err
}

func recordedStart(info *jetstream.StreamInfo) uint64 {
	first, _ := strconv.ParseUint(info.Config.Metadata[machine.RetainedFrom], 10, 64) // 0 if there is none
	return first
}

// CheckStart fails if an input has lost messages at its start that retention has not removed.
func CheckStart(input *jetstream.StreamInfo) error {
	if noted := recordedStart(input); noted > 0 && input.State.FirstSeq > noted {
		return fmt.Errorf("%w: messages %d to %d of stream %s are missing, and retention has not removed them",
			machine.ErrDamaged, noted, input.State.FirstSeq-1, input.Config.Name)
	}
	return nil
}
