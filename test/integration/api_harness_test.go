package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/pb33f/libopenapi"
	validator "github.com/pb33f/libopenapi-validator"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A trader is one party that has only HTTP. It checks every response against the server's own description.
type trader struct {
	t                   *testing.T
	server, name, token string
	described           validator.Validator
}

// A reply is an answer with its header.
type reply struct {
	answer
	header http.Header
}

func (s *site) trader(name, address string) *trader {
	s.t.Helper()
	c := &trader{t: s.t, server: "http://" + address, name: name, token: s.bareToken(name + ".creds")}
	described, problems := validator.NewValidator(must(libopenapi.NewDocument([]byte(visit(s.t,
		c.server).get("/openapi.json").body))))
	if len(problems) > 0 {
		s.t.Fatal(problems)
	}
	if valid, problems := described.ValidateDocument(); !valid {
		s.t.Fatalf("the description is no valid OpenAPI: %v %v", problems, problems[0].SchemaValidationErrors)
	}
	c.described = described
	return c
}

func (c *trader) get(path string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodGet, path, nil, headers...)
}

func (c *trader) post(path, body string) reply {
	c.t.Helper()
	return c.do(http.MethodPost, path, strings.NewReader(body))
}

func (c *trader) do(method, path string, body io.Reader, headers ...string) reply {
	c.t.Helper()
	request := must(http.NewRequestWithContext(c.t.Context(), method, c.server+"/v1/parties/"+c.name+"/"+path, body))
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl does
	for pair := range len(headers) / 2 {
		request.Header.Set(headers[2*pair], headers[2*pair+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Error(err)
		return reply{answer: answer{t: c.t}}
	}
	defer response.Body.Close()
	data := must(io.ReadAll(response.Body))
	response.Body = io.NopCloser(bytes.NewReader(data))
	if valid, problems := c.described.ValidateHttpResponse(request, response); !valid {
		c.t.Errorf("%s %s: %.500s is not as described: %v %v", method, path, data, problems, problems[0].SchemaValidationErrors)
	}
	return reply{answer{c.t, response.StatusCode, response.Header.Get("Content-Type"), string(data)}, response.Header}
}

// awaits returns once a conversation awaits the party's word.
func (c *trader) awaits(query string) {
	c.t.Helper()
	c.get("conversations?awaiting=me&wait=1m&"+query).is(http.StatusOK, `"state":`)
}

// ends returns the list with an ended conversation.
func (c *trader) ends(query string) answer {
	c.t.Helper()
	return c.get("conversations?state=ended&wait=1m&"+query).is(http.StatusOK, `"state":`)
}

func (a answer) lacks(text string) {
	a.t.Helper()
	if strings.Contains(a.body, text) {
		a.t.Errorf("%q is in %s", text, a.body)
	}
}

// hostedSite has a hub that hosts some parties, and knows buyer, which it does not.
func hostedSite(t *testing.T, names ...string) *site {
	s := newSite(t)
	s.add("hub", "party buyer")
	for _, name := range names {
		s.add("hub", "party "+name+" --hosted")
	}
	s.write("order.json", order)
	s.startHub()
	return s
}

// bothWays runs a story with seller, acme and globex on the hub, and again with a "partner serve" for each.
func bothWays(t *testing.T, story func(s *site, seller, acme, globex *trader)) {
	t.Parallel()
	for _, hosted := range []bool{true, false} {
		t.Run(fmt.Sprint("hosted=", hosted), func(t *testing.T) {
			s := newSite(t)
			names, traders := []string{"seller", "acme", "globex"}, []*trader{}
			for _, name := range names {
				s.add("hub", fmt.Sprintf("party %s --hosted=%t", name, hosted))
			}
			s.startHub()
			s.write("asks.yaml", `counterparts: {"*": {receive: {"*": {approval: true}}, send: {"*": {approval: true}}}}`)
			for _, name := range names {
				address := s.http
				if !hosted {
					address = hubtest.FreeAddress(t)
					s.serve(fmt.Sprintf("partner serve --config asks.yaml --creds %s.creds --dir %[1]s --http %s", name, address))
				}
				traders = append(traders, s.trader(name, address))
			}
			story(s, traders[0], traders[1], traders[2])
		})
	}
}
