package integration

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
)

const buyersTrace, sellersTrace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "00-1af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"

func TestMetricsAreTheOperatorsAndHaveWhatTheAlertsUse(t *testing.T) {
	s := securedSite(t)
	s.run(4, outcomeCommand("buyer", "success", "open", "seller --wait 0"))
	s.run(3, outcomeCommand("buyer", "success", "late", "seller --timeout 1ms"))
	s.call("/metrics", "").is(http.StatusUnauthorized)
	s.call("/metrics", "", "Authorization", s.token("buyer.creds")).is(http.StatusUnauthorized)
	metrics := s.call("/metrics", "", "Authorization", s.token("hub/operator.creds"))
	metrics.is(http.StatusOK, "synservice_open_agreements 1\n", `synservice_results_total{reason="timeout"} 1`, `synservice_results_total{reason="agreed"} 0`, "synservice_leading 1\n")
	used := regexp.MustCompile(`synservice_\w+`).FindAllString(string(must(os.ReadFile("../../docs/alerts.yaml"))), -1)
	metrics.is(http.StatusOK, used...)
	if len(used) < 10 {
		t.Errorf("the alerts use only %v", used)
	}
}

func TestMetricsShowAFailingWebhookBeforeItIsGivenUp(t *testing.T) {
	s := securedSite(t)
	url, next := endpoint(t)
	s.run(0, "synservice webhook set seller "+url+" --out secret"+asOperator)
	s.run(3, outcomeCommand("buyer", "failure", "PO-1", "seller"))
	failing := func(n string) {
		hubtest.Eventually(t, n+" deliveries are failing", func() bool {
			// The scheme's letter case does not matter, here as in the API.
			return strings.Contains(s.call("/metrics", "", "Authorization", "bearer "+s.bareToken("hub/operator.creds")).body, "synservice_webhook_failing "+n+"\n")
		})
	}
	next(http.StatusBadGateway)
	failing("1")
	next(http.StatusOK)
	failing("0")
}

func TestTraceContextPassesFromOutcomeToResultAndIsExported(t *testing.T) {
	s := newSite(t)
	url, next := endpoint(t)
	s.env = append(s.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_BSP_SCHEDULE_DELAY=10")
	s.startHub()
	nc := s.connect()
	results := must(nc.SubscribeSync("syn.result.buyer"))
	must(nc.RequestMsg(&nats.Msg{Subject: "syn.outcome.buyer", Data: outcome("PO-1", "success", "buyer", "seller"),
		Header: nats.Header{"traceparent": {buyersTrace}}}, hubtest.Timeout))
	s.call("/v1/parties/seller/outcomes", string(outcome("PO-1", "success", "buyer", "seller")), "traceparent", sellersTrace).is(http.StatusOK, buyersTrace, sellersTrace)
	if got := must(results.NextMsg(hubtest.Timeout)).Header.Get("traceparent"); got != buyersTrace {
		t.Errorf("the buyer's result continues %q", got)
	}
	if spans := next(http.StatusOK); spans.path != "/v1/traces" || !bytes.Contains(spans.body, must(hex.DecodeString(buyersTrace[3:35]))) || !bytes.Contains(spans.body, []byte("PO-1")) {
		t.Errorf("the export is %q", spans)
	}
	s.run(0, "synservice audit")
}

func TestRealMessagesFitTheAsyncAPIDocument(t *testing.T) {
	s := securedSite(t)
	s.write("unknown.json", `{"item": "unobtainium"}`)
	var document struct {
		Channels map[string]struct {
			Address  string
			Messages map[string]struct{ Payload map[string]string }
		}
	}
	must(0, yaml.Unmarshal(must(os.ReadFile("../../docs/asyncapi.yaml")), &document))
	operator := s.as("hub/operator.creds")
	heard := map[string]*nats.Subscription{}
	for name, channel := range document.Channels {
		heard[name] = must(operator.SubscribeSync(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(channel.Address, "*")))
	}
	must(0, operator.Flush())

	seller := s.serve("partner serve --creds seller.creds --dir seller --exec 'grep -q bearing || exit 3; cat confirmation.json'")
	s.run(0, sendOrder+" --creds buyer.creds --notify shipper")
	s.run(3, "partner send unknown.json --creds buyer.creds --to seller --pip 3A4 --id PO-2")
	s.write("kept", s.run(3, outcomeCommand("buyer", "failure", "A",
		"seller --rule majority --digest aa --deadline 2020-01-01T00:00:00Z --reason no --json")).stdout.String())
	s.run(1, outcomeCommand("buyer", "success", "B", "nobody"))
	s.run(0, "partner reinstate kept --creds buyer.creds")
	must(s.as("buyer.creds").Request("syn.reinstate.buyer", must(json.Marshal(payload.HandBack{Epoch: 1})), hubtest.Timeout))
	s.write("pattern.yaml", "{pattern: sort}")
	s.run(0, "partner pattern add pattern.yaml --creds buyer.creds")
	must(s.as("seller.creds").Request("syn.event.seller", []byte(
		`{"type": "paid", "key": "PO-1", "id": "1", "source": "bank", "data": 1, "error": "no", "keep": "1h"}`), hubtest.Timeout))
	s.run(0, "partner process events --creds seller.creds").prints("paid")
	seller.stop()
	must(0, operator.Flush())

	for name, channel := range document.Channels {
		var messages []string
		count, _, _ := heard[name].Pending()
		for range count {
			messages = append(messages, string(must(heard[name].NextMsg(hubtest.Timeout)).Data))
		}
		unfit := slices.Clone(messages)
		for kind, message := range channel.Messages {
			schema := must(jsonschema.NewCompiler().Compile("../../docs/" + message.Payload["$ref"]))
			fits := func(data string) bool {
				return schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(data)))) == nil
			}
			if !slices.ContainsFunc(messages, fits) || fits(`{"id": "X"}`) {
				t.Errorf("%s: no %s was heard, or its schema takes anything", name, kind)
			}
			unfit = slices.DeleteFunc(unfit, fits)
		}
		for _, data := range unfit {
			t.Errorf("%s: no schema fits %.300s", name, data)
		}
	}
}
