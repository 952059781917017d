package hubcmd_test

import (
	"testing"

	"github.com/synservice/synservice/internal/testkit/scripttest"
)

func TestMain(m *testing.M) { scripttest.Main(m) }

func TestScripts(t *testing.T) { scripttest.Run(t) }
