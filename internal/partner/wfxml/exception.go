package wfxml

import (
	"fmt"

	"github.com/synservice/synservice/internal/base/text"
)

// maxDescription keeps an exception short, whatever it quotes.
const maxDescription = 1000

// A code is one kind of exception.
type code struct {
	main, sub, subject string
	temporary          bool
}

var (
	parsing      = code{main: "100", subject: "Parsing error"}
	missing      = code{main: "101", subject: "Element missing"}
	badVersion   = code{main: "102", subject: "Invalid version"}
	badKey       = code{main: "104", subject: "Invalid key"}
	badOperation = code{main: "105", subject: "Invalid operation"}
	forbidden    = code{main: "201", sub: "004", subject: "Forbidden"}
	locked       = code{main: "201", sub: "005", subject: "Object locked", temporary: true}
	invalidName  = code{main: "201", sub: "006", subject: "Invalid name"}
	invalidData  = code{main: "201", sub: "007", subject: "Invalid data"}
	badArgument  = code{main: "201", sub: "008", subject: "Bad argument"}
	badTarget    = code{main: "201", sub: "009", subject: "Bad target"}
	unauthorised = code{main: "300", subject: "No authorisation"}
	failed       = code{main: "400", subject: "Operation failed", temporary: true}
	badState     = code{main: "600", subject: "Invalid state transition"}
)

// An exception is Wf-XML's form of an error.
type exception struct {
	code
	description string
}

func (c code) because(format string, args ...any) *exception {
	return &exception{c, text.Clip(fmt.Sprintf(format, args...), maxDescription)}
}

func (e *exception) Error() string { return e.description }

func (e *exception) element() *element {
	kind := "F"
	if e.temporary {
		kind = "T"
	}
	return parent("Exception", leaf("MainCode", e.main), leaf("SubCode", e.sub), leaf("Type", kind),
		leaf("Subject", e.subject), leaf("Description", e.description))
}
