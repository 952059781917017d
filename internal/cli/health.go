package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
)

// DefaultHTTP is where a hub serves HTTP by default.
const DefaultHTTP = "127.0.0.1:8080"

const healthTimeout = 2 * time.Second

// HealthCommand returns a command that gets /readyz, for images that have no curl. defaultAddress may be empty.
func HealthCommand(defaultAddress string) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if the server at --http is ready",
		Args:  Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if address == "" {
				return Usagef("pass the address that the server has as its --http")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), healthTimeout)
			defer cancel()
			if !strings.Contains(address, "://") {
				address = "http://" + address
			}
			address = strings.Replace(address, "://:", "://localhost:", 1) // ":8080", as a server's --http takes it
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/readyz", nil)
			if err != nil {
				return ExitUsage.With(err)
			}
			// It sends nothing and learns only whether the server is up, so any certificate will do.
			client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
			response, err := client.Do(request)
			if err != nil {
				return hint.Wrap(err, "pass the server's --http address")
			}
			defer func() { _ = response.Body.Close() }()
			body, err := io.ReadAll(io.LimitReader(response.Body, 1000))
			if err == nil && response.StatusCode != http.StatusOK {
				return hint.Wrap(fmt.Errorf("%s: %s", response.Status, text.SingleLine(string(body))),
					"see its log; if it uses TLS, pass --http https://HOST:PORT")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&address, "http", defaultAddress, "the server's `HOST:PORT`, or https://HOST:PORT if it uses TLS")
	return cmd
}
