package partnercmd

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/partner/rehearsal"
	"github.com/synservice/synservice/pip"
)

func (p *program) rehearse() *cobra.Command {
	var behaviour rehearsal.Behaviour
	var delay limit
	var response string
	cmd := &cobra.Command{
		Use:   "rehearse",
		Short: "Be a partner that misbehaves on request, for onboarding",
		Long: `Be a partner that accepts every document, makes up responses, and misbehaves on request.
Give it a party name of its own: its results are real. The flags apply to every conversation.
A sender can also ask for a fault, with one of these words in the conversation's id:

  drop-ack    the first Ack is lost        slow       it takes half of the time allowed
  drop-acks   every Ack is lost            too-late   it misses the time to perform or validate
  repeat      messages arrive three times  reject     it rejects the document

A response would count as an Ack, so it is held back while Acks are lost.`,
		Example: "  partner rehearse --party rehearsal\n" +
			"  partner send order.xml --party buyer --to rehearsal --pip 3A4 --id test-drop-ack --time-to-ack 2s",
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			behaviour.Delay = time.Duration(delay)
			if response != "" {
				if behaviour.Response, err = documents.ReadFile(response, cmd.InOrStdin()); err != nil {
					return err
				}
			}
			config, err := p.policy()
			if err != nil {
				return err
			}
			return p.withSession(func(s session) error { return p.runRehearsal(cmd, s, config.Catalogue, behaviour) })
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&behaviour.DropAcks, "drop-acks", 0, "lose the Acks of the first `N` attempts")
	flags.Var(&delay, "late", "take this long to answer")
	flags.BoolVar(&behaviour.Repeat, "repeat", false, "send every message three times")
	flags.StringVar(&behaviour.Reject, "reject", "", "reject every document, with this `REASON`")
	flags.StringVar(&response, "response", "", "answer with this `FILE`")
	cli.AllowEmpty(cmd, "reject", "response")
	return p.addConfigFlag(cmd)
}

func (p *program) runRehearsal(cmd *cobra.Command, s session, catalogue *pip.Catalogue, behaviour rehearsal.Behaviour) error {
	log := p.Logger(cmd, slog.LevelInfo)
	config := s.config(log)
	config.Catalogue = catalogue
	config.Ended = func(_ context.Context, c *conversation.Conversation) error {
		log.Info(string(c.State), "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reason)
		return nil
	}
	behaviour.Apply(&config)
	m, err := conversation.Open(cmd.Context(), s.Conn, config)
	if err != nil {
		return err
	}
	log.Info("ready", "party", s.party)
	select {
	case <-cmd.Context().Done():
	case <-m.Done():
	}
	return m.Close()
}
