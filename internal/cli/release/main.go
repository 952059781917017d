// Release builds an archive of the two programs and the docs for each system, and their checksums. Run it in the repository's root:
//
//	go run ./internal/cli/release [-out DIR] [SYSTEM/ARCHITECTURE ...]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/synservice/synservice/internal/cli"
)

func main() {
	out := flag.String("out", "dist", "the `folder` for the archives")
	flag.Parse()
	log.SetFlags(0)
	targets := flag.Args()
	if len(targets) == 0 {
		targets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}
	}
	if err := release(*out, targets); err != nil {
		log.Fatal("error: ", err)
	}
}

func release(out string, targets []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		name, data, err := archive(target)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, name), data, 0o666)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

func archive(target string) (name string, data []byte, err error) {
	system, architecture, _ := strings.Cut(target, "/")
	root, err := os.MkdirTemp("", "release-")
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	dir := filepath.Join(root, "synservice")
	if err := fill(dir, system, architecture); err != nil {
		return "", nil, err
	}
	name = fmt.Sprintf("synservice_%s_%s_%s", cli.Version, system, architecture)
	if system == "windows" {
		data, err = zipped(os.DirFS(root))
		return name + ".zip", data, err
	}
	data, err = tarred(os.DirFS(root))
	return name + ".tar.gz", data, err
}

func fill(dir, system, architecture string) error {
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w", "-o", dir+string(filepath.Separator), "./cmd/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	for _, name := range []string{"README.md", "CHANGELOG.md"} {
		text, err := os.ReadFile(name)
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o666)); err != nil {
			return err
		}
	}
	return errors.Join(os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("docs")),
		os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS("deploy")))
}

func zipped(files fs.FS) ([]byte, error) {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	err := errors.Join(w.AddFS(files), w.Close())
	return b.Bytes(), err
}

func tarred(files fs.FS) ([]byte, error) {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	w := tar.NewWriter(z)
	err := errors.Join(w.AddFS(files), w.Close(), z.Close())
	return b.Bytes(), err
}
