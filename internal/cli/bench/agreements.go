package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
	"github.com/synservice/synservice/internal/wire/keys"
)

// verifyEvery is the interval at which signatures are verified, since verifying costs more than signing.
const verifyEvery = 101

var parties = []agreement.Party{buyer, seller}

func (s series) outcome(party agreement.Party, n uint64) agreement.Outcome {
	o := agreement.Outcome{ID: s.id(n), Parties: parties, Outcome: agreement.Success, Timeout: time.Hour}
	if party == seller && load.Refused(n) {
		o.Outcome = agreement.Failure
	}
	return o
}

// A checker compares each result with the expected one.
type checker struct {
	ids    series
	pinned agreement.Keys // empty without credentials
	signed bool           // whether the parties sign their outcomes
}

func (want checker) check(n uint64, r agreement.Result, other []byte) error {
	verdict, reason := agreement.Success, agreement.Agreed
	if load.Refused(n) {
		verdict, reason = agreement.Failure, agreement.Refused
	}
	var err error
	switch {
	case !bytes.Equal(r.Bytes(), other):
		err = fmt.Errorf("the other party got %s", other)
	case r.ID != want.ids.id(n) || r.Result != verdict || r.Reason != reason:
		err = fmt.Errorf("%s should have ended in %s", want.ids.id(n), verdict)
	case (r.Signature != "") != (len(want.pinned.Hub) > 0) || (r.Outcomes[seller].Signature != "") != want.signed:
		err = fmt.Errorf("it should be signed by the hub: %v; by the parties: %v", len(want.pinned.Hub) > 0, want.signed)
	case r.Signature != "" && n%verifyEvery == 1:
		_, err = r.Verify(want.pinned)
	}
	if err != nil {
		return fmt.Errorf("%w %s: %w", load.ErrWrong, r.Bytes(), err)
	}
	return nil
}

func (s Site) overNATS(ctx context.Context, c Config, ids series) (load.Report, error) {
	want := checker{ids: ids, signed: c.Sign, pinned: agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}}
	var sides []load.Side[agreement.Result]
	for _, party := range parties {
		nc, credentials, err := s.Connect(party)
		if err != nil {
			return load.Report{}, err
		}
		defer nc.Close()
		options := []agreement.Option{agreement.WithNamespace(string(s.Namespace))}
		if credentials != nil {
			want.pinned.Hub = credentials.Keys().Hub
			if c.Sign {
				want.pinned.Parties[party] = credentials.Keys().Parties[party]
				options = append(options, agreement.WithCredentials(credentials))
			}
		}
		client, err := agreement.NewClient(nc, party, options...)
		if err != nil {
			return load.Report{}, err
		}
		defer client.Close()
		sides = append(sides, func(ctx context.Context, n uint64) (agreement.Result, error) {
			return client.Agree(ctx, ids.outcome(party, n))
		})
	}
	check := func(n uint64, a, b agreement.Result) error { return want.check(n, a, b.Bytes()) }
	return load.Run(ctx, c.Plan, load.Pair(sides[0], sides[1], check))
}

func (s Site) overHTTP(ctx context.Context, c Config, ids series) (load.Report, error) {
	want := checker{ids: ids}
	var sides []load.Side[[]byte]
	for _, party := range parties {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: c.Clients}}
		defer client.CloseIdleConnections()
		header := http.Header{"Content-Type": {"application/json"}}
		if s.Credentials != "" {
			data, err := os.ReadFile(s.credentialsFile(party))
			if err != nil {
				return load.Report{}, err
			}
			file, err := keys.ParseFile(data)
			if err != nil {
				return load.Report{}, err
			}
			header.Set("Authorization", "Bearer "+file.Connect.Token())
			want.pinned.Hub = []agreement.PublicKey{agreement.PublicKey(file.Hub)}
		}
		url := fmt.Sprintf("%s/v1/parties/%s/outcomes?wait=5m", s.HTTP, party)
		sides = append(sides, func(ctx context.Context, n uint64) ([]byte, error) {
			return post(ctx, client, url, header, ids.outcome(party, n))
		})
	}
	return load.Run(ctx, c.Plan, load.Pair(sides[0], sides[1], func(n uint64, a, b []byte) error {
		result, err := agreement.ParseResult(a)
		if err != nil {
			return fmt.Errorf("%w: %w", load.ErrWrong, err)
		}
		return want.check(n, result, b)
	}))
}

func post(ctx context.Context, client *http.Client, url string, header http.Header, o agreement.Outcome) ([]byte, error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the hub answered %s: %s", response.Status, body)
	}
	return body, err
}
