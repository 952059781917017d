package broker

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/hint"
)

func TestBrokerThatCannotStartNamesTheCauseAndTheRemedy(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	used, free, blocked := t.TempDir(), t.TempDir(), t.TempDir()
	first, err := Start(t.Context(), Config{Dir: used, Listen: "127.0.0.1:0", Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	file := filepath.Join(blocked, "jetstream")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct{ dir, listen, cause, remedy string }{
		{used, "127.0.0.1:0", "in use by another synservice", "--data"},
		{file, "127.0.0.1:0", "cannot create the data folder", "--data"},
		{blocked, "127.0.0.1:0", "JetStream", "--data"},
		{free, strings.TrimPrefix(first.URL(), "nats://"), "already in use", "--listen"},
		{free, "4222", "not an address", "HOST:PORT"},
	} {
		b, err := Start(t.Context(), Config{Dir: c.dir, Listen: c.listen, Logger: quiet})
		if err == nil {
			b.Close()
			t.Errorf("started, though %s", c.cause)
		} else if !strings.Contains(err.Error(), c.cause) || !strings.Contains(err.Error()+hint.Of(err), c.remedy) {
			t.Errorf("got %q with the hint %q, want %q and %q", err, hint.Of(err), c.cause, c.remedy)
		}
	}

	// A failed start leaves its folder free.
	second, err := Start(t.Context(), Config{Dir: free, Listen: "127.0.0.1:0", Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	if !second.server.JetStreamConfig().SyncAlways {
		t.Error("writes are acknowledged before they are synced")
	}
}

func TestOnlyAnInvitationsAccountMayBeUnknownWithoutAnError(t *testing.T) {
	for account, want := range map[string]bool{invitedPrefix + "acme": false, hubAccount + "_acme": true} {
		var out strings.Builder
		l := &logger{log: slog.New(slog.NewTextHandler(&out, nil)), auth: new(authenticator)}
		l.Errorf("rid:25 - Unknown account %q for remote subject %q", account, "_INBOX.x.*")
		if strings.Contains(out.String(), "ERROR") != want {
			t.Errorf("%s gives %q", account, &out)
		}
	}
}
