package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synservice/synservice/internal/cli/bench"
)

// tuning keeps fsync and synchronous_commit on, as ours are, and keeps checkpoints and reads out of the runs.
var tuning = []string{"shared_buffers=1GB", "max_wal_size=8GB", "checkpoint_timeout=30min", "max_connections=300", "jit=off", "unix_socket_directories="}

// withPostgres runs a new PostgreSQL on loopback, on the same disk as our hubs, until work returns.
func (l lab) withPostgres(ctx context.Context, work func(url string) error) error {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		return errors.New(`PostgreSQL is missing: install it with "apt-get install postgresql"`)
	}
	bin, data := filepath.Dir(found[len(found)-1]), filepath.Join(l.dir, "postgres")
	owner, err := l.makeDataDir(data)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(data) }() // another experiment may start one too
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append([]string{"-D", data}, args...)...)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: owner, Pdeathsig: syscall.SIGQUIT}
		return cmd
	}
	if out, err := command("initdb", "--auth=trust", "--username=bench", "--locale=C", "--encoding=UTF8").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	address, err := bench.FreeAddress()
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	server := command("postgres", "-h", host, "-p", port)
	for _, setting := range tuning {
		server.Args = append(server.Args, "-c", setting)
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer func() { _, _ = server.Process.Signal(syscall.SIGQUIT), server.Wait() }() // its data is not wanted

	url := "postgres://bench@" + address + "/postgres?sslmode=disable"
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		conn, err := pgx.Connect(ctx, url)
		if err == nil {
			fmt.Println("PostgreSQL", conn.PgConn().ParameterStatus("server_version"))
			return errors.Join(conn.Close(ctx), work(url))
		}
		if ctx.Err() != nil || time.Since(start) > time.Minute {
			return err
		}
	}
}

// makeDataDir makes a folder for PostgreSQL, which refuses to run as root, and returns whom to run it as.
func (l lab) makeDataDir(data string) (*syscall.Credential, error) {
	if err := os.Mkdir(data, 0o700); err != nil || os.Getuid() != 0 {
		return nil, err
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr, os.Chmod(l.dir, 0o711), os.Chown(data, uid, gid))
}
