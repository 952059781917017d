// Package metrics serves /metrics for Prometheus.
package metrics

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
)

// scrapeWait keeps a silent broker from using up Prometheus's scrape timeout of ten seconds.
const scrapeWait = 2 * time.Second

// Metrics are those of one hub.
type Metrics struct {
	// Service returns the service, or nil while it starts. Ready says why it cannot work.
	Service func() *service.Service
	Ready   func() error
	// Damaged returns how many of the embedded broker's streams are damaged.
	Damaged func() int64
	// Broker returns the embedded broker, or nil.
	Broker func() *broker.Broker
	// Dir is the embedded broker's folder, or "".
	Dir string
}

// Register adds /metrics, and returns the function to call after each commit.
func (m *Metrics) Register(mux *http.ServeMux) (committed func(time.Duration)) {
	commits := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "synservice_commit_seconds", Help: "Time from sending a commit until it is on disk.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(commits, prometheus.CollectorFunc(m.collect))
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		s := m.Service()
		if s == nil {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		member, err := s.Authenticate(web.Bearer(r.Header.Get("Authorization")))
		if err != nil || member != nil && member.Kind != keys.Operator {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the token in an operator's credentials file", http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	})
	return func(d time.Duration) { commits.Observe(d.Seconds()) }
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (m *Metrics) collect(out chan<- prometheus.Metric) {
	report := func(name, help string, value float64, labels prometheus.Labels) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("synservice_"+name, help, nil, labels), kind, value)
	}
	report("ready", "1 if this node can work.", bit(m.Ready() == nil), nil)
	report("damaged_streams", "Streams in which the background check has found damage.", float64(m.Damaged()), nil)
	if free, size, ok := disk(m.Dir); ok {
		report("disk_free_bytes", "Room on the data folder's disk.", free, nil)
		report("disk_size_bytes", "Size of the data folder's disk.", size, nil)
	}
	b := m.Broker()
	if b != nil {
		report("replicas_behind", "This node's replicas that are not current with a leader.", float64(b.ReplicasBehind()), nil)
	}
	if b != nil && b.Gate() != nil {
		stats := b.Gate().Stats()
		report("admission_waiting_bytes", "Input that waits at this node to be stored.", float64(stats.WaitingBytes), nil)
		report("throttled_total", "Messages that a full queue or a party's rate has kept out.", float64(stats.Refused), nil)
	}
	s := m.Service()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	g := s.Gauges(ctx)
	report("leading", "1 if this node's service is the working one.", bit(g.Leading), nil)
	report("held", "1 while a restored hub holds agreements or deadlines.", bit(g.Held), nil)
	report("epoch", "The epoch, which is 0 until the first restore.", float64(g.Epoch), nil)
	report("parties_handed_back", "Parties that have handed back their results since the last restore.",
		float64(len(g.Back)), nil)
	report("parties_awaited", "Parties that have not.", float64(len(g.Awaited)), nil)
	report("lag_messages", "Messages of the outcome log that are not yet read.", g.Unread, nil)
	report("lag_seconds", "Age of the first of them.", g.Lag, nil)
	report("stalled_seconds", "How long they have waited without any commit.", g.Stalled.Seconds(), nil)
	report("oldest_undelivered_seconds", "Age of the oldest result that has not reached a manager's mailbox.",
		g.Undelivered.Seconds(), nil)
	report("clock_ahead_seconds", "How far log time is ahead of this machine's clock.", g.Ahead.Seconds(), nil)
	report("open_agreements", "Agreements without a result.", float64(g.Open), nil)
	report("hosted_managers", "Managers of hosted parties that run on this node now.", float64(s.Hosted.Running()), nil)
	report("refused_total", "Input that did not count.", float64(g.Refused), nil)
	report("webhook_pending", "Results that are still to be posted.", float64(g.Posting), nil)
	report("webhook_failing", "Those of them whose last attempt has failed.", float64(g.Failing), nil)
	report("webhook_given_up_total", "Deliveries that were given up.", float64(g.GivenUp), nil)
	for reason, n := range g.Results {
		report("results_total", "Results, by reason.", float64(n), prometheus.Labels{"reason": string(reason)})
	}
}
