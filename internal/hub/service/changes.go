package service

import (
	"context"
	"errors"
	"strconv"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// Changes is the operator's question for the registry's history. Its items are of type [trust.Change].
const Changes rpc.Query[payload.ListRequest, payload.Page] = "changes"

func (s *Service) changes(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.catchUp(ctx)
	all, err := trust.Changes(s.runner.State())
	after, _ := strconv.Atoi(request.After)
	var p pager
	for i := max(after, 0); i < len(all); i++ {
		if !p.addJSON(&all[i], strconv.Itoa(i+1)) {
			break
		}
	}
	return p.Page, errors.Join(err, p.err)
}
