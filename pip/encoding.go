package pip

import (
	"errors"

	"github.com/synservice/synservice/internal/base/charset"
)

const whiteSpace = " \t\r\n"

// decode returns body as UTF-8, which may share its memory.
func decode(body []byte) (string, error) {
	text, err := charset.Decode(body)
	if e, ok := errors.AsType[*charset.Error](err); ok {
		if e.Verbatim {
			e.Found = quote(e.Found)
		}
		return "", refuse(ruleEncoding, e.Expected, e.Found)
	}
	return text, err
}
