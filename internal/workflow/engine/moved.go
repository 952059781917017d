package engine

import (
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// These names have moved to packages of their own, and stay here only until their users follow.
type (
	Event         = eventlog.Event
	Wait          = eventlog.Wait
	Feed          = eventlog.Feed
	Follow        = eventlog.Batch
	Following     = eventlog.Cursor
	Refused       = store.Refused
	ObjectRef     = objectstore.Ref
	Object        = objectstore.Object
	Transaction   = objectstore.Transaction
	Process       = repository.Process
	WfState       = wfstate.State
	WfRequest     = wfstate.Request
	WfTransaction = wfstate.Transaction
	WfCommand     = wfstate.Command
)

const (
	TypeResult, Results, Conversations = eventlog.TypeResult, eventlog.Results, eventlog.Conversations
	FeedEvents, MaxFollowBytes         = eventlog.FeedEvents, eventlog.MaxBatchBytes
	CodeUnknown, CodeLocked            = store.CodeUnknown, store.CodeLocked
	MaxValue, ProcessGroup, WorkNotify = jsondata.MaxBytes, repository.ProcessGroup, wfstate.WorkNotify
	MaxObject, MaxObjects              = objectstore.MaxBytes, objectstore.MaxObjects
	MaxTransactionBytes                = objectstore.MaxTransactionBytes
	WfNotRunning, WfRunning            = wfstate.NotRunning, wfstate.Running
	WfCompleted, WfAbnormal            = wfstate.Completed, wfstate.Abnormal
	WfTerminated                       = wfstate.Terminated
)

var (
	Compact, Refer, Reference = jsondata.Compact, jsondata.Refer, jsondata.Reference
	ObjectOf, DecodeObject    = objectstore.RefOf, objectstore.Decode
	ChangeOf, TransactionKey  = objectstore.ChangeOf, objectstore.TransactionKey
)

func (r *Reader) Object(ref ObjectRef) *Object           { return objectstore.Get(r, ref) }
func (r *Reader) Process(name string) *Process           { return repository.Get(r, name) }
func (r *Reader) WfTransaction(id string) *WfTransaction { return wfstate.Get(r, id) }
func (r *Reader) Following(f Feed) *Following            { return eventlog.CursorOf(r, f) }
