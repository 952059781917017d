package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// hosted measures what idle hosted parties cost once each has traded, and so has all of its streams.
func (l lab) hosted(ctx context.Context) error {
	for _, count := range []int{2, l.scaled(1000)} {
		if err := l.hostedHub(ctx, count); err != nil {
			return err
		}
	}
	return nil
}

func (l lab) hostedHub(ctx context.Context, count int) error {
	h, err := l.newHub()
	if err != nil {
		return err
	}
	parties, err := h.host(count)
	if err != nil {
		return err
	}
	if _, err := h.start(ctx); err != nil {
		return err
	}
	defer h.remove()
	report := func(state string) error {
		retry.Sleep(ctx, time.Second)
		if err := h.awaitMetric(ctx, "synservice_hosted_managers", 0); err != nil {
			return err
		}
		retry.Sleep(ctx, time.Duration(l.scaled(150))*time.Second) // until Go and the broker have given back their buffers
		return l.reportIdle(fmt.Sprintf("%d hosted parties, %s", count, state), h.cmd.Process.Pid)
	}

	began := time.Now()
	group, trading := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := 0; i+1 < count; i += 2 {
		group.Go(func() error { return parties[i].bill(trading, parties[i+1]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d hosted parties: each pair has agreed on its first invoice after %.1f s\n", count, time.Since(began).Seconds())
	return report("idle after trading")
}

// A hostedParty is a name and its token.
type hostedParty struct{ base, name, token string }

func (h *hub) host(count int) (parties []hostedParty, err error) {
	_, err = datadir.Folder(h.data).Update(func(r *trust.Registry, _ bool) error {
		add := func(m *trust.Member) (token string) {
			key := keys.New()
			m.Keys = []trust.Key{{Connect: key.Public(), Token: keys.HashToken(key.Token()), Signing: key.Signing().Public()}}
			r.Touch(m)
			r.Merge(m)
			return key.Token()
		}
		h.token = add(&trust.Member{Name: "operator", Kind: keys.Operator})
		for i := range count {
			name := fmt.Sprint("firm-", i)
			token := add(&trust.Member{
				Name: agreement.Party(name), Kind: keys.Party, Limits: trust.DefaultLimits, Hosted: true, WasHosted: true,
			})
			parties = append(parties, hostedParty{h.HTTP + "/v1/parties/" + name + "/", name, token})
		}
		return nil
	})
	return parties, err
}

func (p hostedParty) bill(ctx context.Context, buyer hostedParty) error {
	err := p.call(ctx, http.MethodPost, "conversations?pip=3C3&id=INV-1&to="+buyer.name, "{}", `"open"`)
	if err == nil {
		err = buyer.call(ctx, http.MethodGet, "conversations?awaiting=me&wait=5m", "", `"INV-1"`)
	}
	if err == nil {
		err = buyer.call(ctx, http.MethodPost, "answers?id=INV-1&wait=5m", "", `"agreed":true`)
	}
	return err
}

func (p hostedParty) call(ctx context.Context, method, path, body, want string) error {
	request, err := http.NewRequestWithContext(ctx, method, p.base+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(answer), want) {
		return fmt.Errorf("%s of %s has the answer %s", path, p.name, answer)
	}
	return err
}
