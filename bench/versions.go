package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

// A version is a lab whose folder has that version's synservice, and the generator built with that version's libraries.
type version struct {
	lab
	name string
}

func (l lab) newVersion(name string) (version, error) {
	l.dir = l.program(name)
	return version{l, name}, os.MkdirAll(l.dir, 0o700)
}

func (l lab) buildToday(ctx context.Context) (version, error) {
	v, err := l.newVersion("today")
	if err != nil {
		return v, err
	}
	if err := v.buildHub(ctx, "..", nil); err != nil {
		return v, err
	}
	return v, v.build(ctx, ".", nil, "./generator")
}

// firstReleaseNames gives the names that 0.1.0 had for what the generator uses.
var firstReleaseNames = strings.NewReplacer(
	"/internal/cli/", "/internal/", `/internal/cli"`, `/internal/pace"`, "cli.TuneRuntime", "pace.Set")

func (l lab) buildFirstRelease(ctx context.Context) (version, error) {
	v, err := l.newVersion("0.1.0")
	if err != nil {
		return v, err
	}
	archive, source := v.program("source.tar"), v.program("source")
	export := exec.CommandContext(ctx, "git", "-C", "..", "archive", "-o", archive, testenv.FirstRelease)
	if err := runQuietly(export); err != nil {
		return v, fmt.Errorf("release 0.1.0 comes from the git history, which a shallow clone lacks: %w", err)
	}
	if err := copyGenerator(filepath.Join(source, "generator")); err != nil {
		return v, err
	}
	if err := runQuietly(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", source)); err != nil {
		return v, err
	}
	env := append(os.Environ(), "GOWORK=off") // a workspace would have today's module
	if err := v.buildHub(ctx, source, env); err != nil {
		return v, err
	}
	return v, v.build(ctx, source, env, "./generator")
}

func copyGenerator(to string) error {
	entries, err := os.ReadDir("generator")
	if err := errors.Join(err, os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join("generator", entry.Name()))
		if err != nil {
			return err
		}
		renamed := firstReleaseNames.Replace(string(text))
		if err := os.WriteFile(filepath.Join(to, entry.Name()), []byte(renamed), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// buildHub adds the generator's profile.go to the program if profiles are wanted, since synservice itself writes none.
func (v version) buildHub(ctx context.Context, source string, env []string) error {
	if v.profiles == "" {
		return v.build(ctx, source, env, "./cmd/synservice")
	}
	profiler, err := filepath.Abs("generator/profile.go")
	if err != nil {
		return err
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{"cmd/synservice/profile.go": profiler}})
	if err := errors.Join(err, os.MkdirAll(v.profiles, 0o755), os.WriteFile(v.program("overlay"), overlay, 0o600)); err != nil {
		return err
	}
	return v.build(ctx, source, env, "-overlay", v.program("overlay"), "./cmd/synservice")
}

func (v version) build(ctx context.Context, source string, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-o", v.dir + "/"}, args...)...)
	cmd.Dir, cmd.Env = source, env
	return runQuietly(cmd)
}

// runQuietly shows a command's output only if it fails.
func runQuietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
