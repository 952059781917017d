package handler_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/handler"
)

// The test program is also the handler, so that these tests need no Unix tool. test/release/windows runs them too.
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "handler" {
		os.Exit(m.Run())
	}
	switch verb, argument := os.Args[2], os.Args[3]; verb {
	case "copy":
		fmt.Print(argument, os.Getenv("SYN_ID"))
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "exit":
		fmt.Fprint(os.Stderr, "no stock\r\n")
		code, _ := strconv.Atoi(argument)
		os.Exit(code)
	case "connect":
		if conn, err := net.Dial("tcp", argument); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
}

func handlerLine(t *testing.T, arguments string) string {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return `"` + program + `" handler ` + arguments
}

func TestACommandGetsItsArgumentsItsVariablesAndEveryByteUnchanged(t *testing.T) {
	doc := &conversation.Received{NeedsResponse: true, Body: []byte("a\r\nb\n\x1a\x00\xff")}
	doc.FirstID = `Ä/1 & "%PATH%" | $HOME`
	want := append([]byte("x & y"+doc.FirstID), doc.Body...)
	got, err := handler.Command(t.Context(), handlerLine(t, `copy "x & y"`)+"\n", doc)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestACommandsExitCodeIsItsVerdict(t *testing.T) {
	exit := func(code string) error {
		_, err := handler.Command(t.Context(), handlerLine(t, "exit "+code), &conversation.Received{})
		return err
	}
	if err := exit("0"); err != nil {
		t.Errorf("0 gave %v", err)
	}
	if err := exit("3"); err == nil || err.Error() != conversation.Reject("no stock").Error() {
		t.Errorf("3 gave %q", err)
	}
	if err := exit("202"); !errors.Is(err, conversation.ErrLater) {
		t.Errorf("202 gave %v", err)
	}
	if err := exit("1"); err == nil || !strings.Contains(err.Error(), "the command failed") {
		t.Errorf("1 gave %v", err)
	}
}

func TestNoLineOfACommandIsSkipped(t *testing.T) {
	want := "no stock"
	if runtime.GOOS == "windows" {
		want = "must be one line"
	}
	_, err := handler.Command(t.Context(), "echo first\n"+handlerLine(t, "exit 3"), &conversation.Received{})
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want %q", err, want)
	}
}

func TestCancellingACallKillsTheShellsChildren(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	deadline := time.Now().Add(time.Minute)
	_ = listener.SetDeadline(deadline)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// With a second command, no shell can replace itself with the first.
	line, ended := handlerLine(t, "connect "+listener.Addr().String()+" && echo done"), make(chan error, 1)
	go func() {
		_, err := handler.Command(ctx, line, &conversation.Received{})
		ended <- err
	}()
	child, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Close() }()

	cancel()
	_ = child.SetDeadline(deadline)
	if _, err := child.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the child still runs")
	}
	if err := <-ended; err == nil {
		t.Error("the cancelled call has accepted the document")
	}
}
