package attention

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/workflow/host"
)

var (
	ready = prometheus.NewDesc("synservice_partner_ready", "1 if this partner can work.", []string{"party"}, nil)
	count = prometheus.NewDesc("synservice_partner_attention", "Entries of the list that needs a person, by cause.",
		[]string{"party", "cause"}, nil)
	urgent = prometheus.NewDesc("synservice_partner_answers_nearly_due",
		"Answers that this party owes, and for which little time is left.", []string{"party"}, nil)
)

// RegisterMetrics adds /metrics. With credentials, Prometheus must send a token.
func RegisterMetrics(mux *http.ServeMux, h *host.Host, access web.Access) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{h}, collectors.NewGoCollector())
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		switch user, err := access.Identify(r.Context(), web.Bearer(r.Header.Get("Authorization"))); {
		case err != nil && !errors.Is(err, web.ErrUnknownToken):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case !user.May(r.Pattern):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send a reader's token, or the token in this party's credentials file", http.StatusUnauthorized)
		default:
			serve.ServeHTTP(w, r)
		}
	})
}

type collector struct{ host *host.Host }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{ready, count, urgent} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	report := func(desc *prometheus.Desc, value int, labels ...string) {
		labels = append([]string{string(c.host.Party())}, labels...)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	notices, err := List(c.host.Manager().Ledger, c.host)
	if err != nil || c.host.Ready() != nil {
		report(ready, 0)
	} else {
		report(ready, 1)
	}
	if err != nil { // a count of 0 would end an alert
		return
	}
	counts, nearlyDue := map[conversation.Cause]int{}, 0
	for _, n := range notices {
		counts[n.Cause]++
		if n.NearlyDue && n.Cause == conversation.CauseAwaitsAnswer {
			nearlyDue++
		}
	}
	for _, cause := range conversation.Causes() {
		report(count, counts[cause], string(cause))
	}
	report(urgent, nearlyDue)
}
