package policy

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/yamlfile"
)

// unreadSecret stands for a secret that a command does not need. It is valid as a password, a header and a URL.
const unreadSecret = "https://secret.invalid"

// A secretYAML is text, or else {file: NAME} or {env: NAME}.
type secretYAML struct {
	text, file, env string
	malformed       bool
}

// UnmarshalYAML implements [yaml.Unmarshaler]. It leaves errors to the parser, since the decoder's could quote the secret.
func (s *secretYAML) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&s.text)
	}
	var source map[string]string
	decoded := node.Decode(&source) == nil
	s.file, s.env = source["file"], source["env"]
	s.malformed = !decoded || len(source) != 1 || s.file+s.env == ""
	return nil
}

// secret returns a secret's value, wherever that is kept.
func (r *parser) secret(at yamlfile.Place, s secretYAML) string {
	switch {
	case s.malformed:
		r.check(at, errors.New("write text, {file: NAME} or {env: NAME}"))
		return unreadSecret
	case s.file+s.env == "":
		return s.text
	case r.skipSecrets:
		return unreadSecret
	}
	value, err := r.readSecret(s)
	if err != nil {
		r.check(at, err)
		return unreadSecret
	}
	return value
}

func (r *parser) readSecret(s secretYAML) (string, error) {
	if s.env != "" {
		if value := os.Getenv(s.env); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the environment variable %.70q is empty: set it to the secret", s.env)
	}
	data, err := files.Read(r.path(s.file), files.MaxSettingsBytes)
	if err == nil {
		data, err = text.DecodeBOM(data)
	}
	if err != nil {
		return "", fmt.Errorf("the secret's file: %w", err)
	}
	if value := strings.TrimRight(string(data), "\r\n"); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is empty: write the secret into it", r.path(s.file))
}

// secrets is secret for each value of a mapping.
func (r *parser) secrets(at yamlfile.Place, written map[string]secretYAML) map[string]string {
	if written == nil {
		return nil
	}
	values := map[string]string{}
	for name, s := range written {
		values[name] = r.secret(at.Key(name), s)
	}
	return values
}
