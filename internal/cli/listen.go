package cli

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/synservice/synservice/internal/base/hint"
)

// OpenFlag lets a server without credentials listen beyond loopback.
const OpenFlag = "allow-anyone-on-the-network"

// IsLoopback reports whether only this machine can reach an address.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// CheckLoopback refuses an address that other hosts could reach.
func CheckLoopback(flag, address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return Usagef("--%s %q is not an address: write HOST:PORT, such as 127.0.0.1:4222", flag, address)
	}
	if IsLoopback(address) {
		return nil
	}
	const exposed = "--%s %s reaches beyond this machine, and without credentials anyone there could speak for any party"
	return hint.Wrap(Usagef(exposed, flag, address),
		`listen on 127.0.0.1, or use credentials (see "synservice party add"), or pass --%s`, OpenFlag)
}

// Listen opens the address of an --http flag.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot serve HTTP: %w", err), "choose another address with --http")
	}
	return l, nil
}
