package conversations

import (
	"context"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/pip"
)

const agreedHeader = "SynService-Agreed"

func (a *api) documents() {
	op := route(a, "fetch-document", "GET documents", "Fetch a document, whether or not it is agreed", (*fetching).fetch)
	text := &huma.Schema{Type: huma.TypeString}
	op.Responses["200"] = &huma.Response{
		Description: "The document, byte for byte.", Content: map[string]*huma.MediaType{"application/octet-stream": {}},
		Headers: map[string]*huma.Param{
			agreedHeader: {Description: `"true" only after a result of success. Book nothing before that.`, Schema: text},
			"ETag":       {Description: "Its SHA-256, in quotes.", Schema: text},
		},
	}
	op.Responses["206"] = &huma.Response{Description: "The part that Range asks for.", Content: op.Responses["200"].Content}
	op.Responses["416"] = &huma.Response{
		Description: "Range is beyond its end.", Content: map[string]*huma.MediaType{"text/plain": {}},
	}
	op.Responses["304"] = &huma.Response{Description: "It is the one that If-None-Match names."}
}

type fetching struct {
	Named
	Action string `query:"action" enum:"request,response" default:"request"`
}

func (f *fetching) fetch(ctx context.Context) (*huma.StreamResponse, error) {
	c, err := f.find(ctx)
	if err != nil {
		return nil, err
	}
	action, info := pip.Request, c.Request
	if f.Action == pip.Response.String() {
		action, info = pip.Response, c.Response
	}
	body, _, err := f.clerk.Fetch(ctx, c, action)
	if err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(huma.Context) {
		defer body.Close()
		f.w.Header().Set(agreedHeader, strconv.FormatBool(agreed(c)))
		f.w.Header().Set("ETag", strconv.Quote(info.Digest))
		f.w.Header().Set("Cache-Control", "no-store")
		body.ServeHTTP(f.w, f.r)
	}}, nil
}
