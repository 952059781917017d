package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/backup"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
)

const contentBackup = "application/octet-stream"

type auditRequest struct {
	Authorization string `header:"Authorization" hidden:"true"`
}

func (a api) auditBackup() {
	described := web.Route(a.API, huma.Operation{
		OperationID: "audit-backup", Method: http.MethodGet, Path: "/v1/audit-backup",
		Summary: `Get the outcome log and all results, without keys or documents, for "synservice audit FILE"`,
	}, a.sendAuditBackup)
	described.Responses = map[string]*huma.Response{
		"200":     {Description: "The backup.", Content: map[string]*huma.MediaType{contentBackup: {}}},
		"default": {Description: "No backup.", Content: web.Content[web.Problem](a.API, web.ContentProblem)},
	}
}

func (a api) sendAuditBackup(ctx context.Context, q *auditRequest) (*huma.StreamResponse, error) {
	s, err := a.service()
	if err != nil {
		return nil, errorMap.Problem(err)
	}
	if member, _, err := identify(s, q.Authorization); err != nil {
		return nil, errorMap.Problem(err)
	} else if member != nil && member.Kind != keys.Operator {
		return nil, web.NewProblem(http.StatusForbidden, agreement.CodeForbidden, "only an auditor or an operator can do this")
	}
	return &huma.StreamResponse{Body: func(out huma.Context) {
		out.SetHeader("Content-Type", contentBackup)
		if _, err := backup.WriteForAudit(ctx, s.Streams(), out.BodyWriter(), func(int64, int64) {}); err != nil {
			s.Logger.Warn("an auditor's backup was cut short", "error", err)
			panic(http.ErrAbortHandler) // so that the caller sees a broken download
		}
	}}, nil
}
