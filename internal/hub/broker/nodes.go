package broker

import (
	"crypto/subtle"
	"encoding/hex"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/synservice/synservice/internal/hub/trust"
)

const nodeUser = "node"

// nodeAuthenticator admits the other nodes of a cluster. Until it has passwords, it admits all.
type nodeAuthenticator struct{ passwords atomic.Pointer[[]string] }

// Check implements [server.Authentication].
func (a *nodeAuthenticator) Check(c server.ClientAuthentication) bool {
	passwords := a.passwords.Load()
	return passwords == nil || slices.ContainsFunc(*passwords, func(password string) bool {
		return subtle.ConstantTimeCompare([]byte(c.GetOpts().Password), []byte(password)) == 1
	})
}

// setPassword makes a node present the password that is in force. It also accepts those of a rotation that waits, since
// the other nodes may learn first that this is in force. Without the secret it changes nothing.
func (a *nodeAuthenticator) setPassword(o *server.Options, k trust.Keyring) {
	if _, err := k.Key(); err != nil || o.Cluster.Name == "" {
		return
	}
	var passwords []string
	for ; k.InForce < len(k.Chain); k.InForce++ {
		if key, err := k.Key(); err == nil {
			passwords = append(passwords, hex.EncodeToString(key.Derive("routes")))
		}
	}
	a.passwords.Store(&passwords)
	o.Cluster.Username, o.Cluster.Password = nodeUser, passwords[0]
	o.Routes = slices.Clone(o.Routes)
	for i, route := range o.Routes {
		o.Routes[i] = &url.URL{Scheme: route.Scheme, Host: route.Host, User: url.UserPassword(nodeUser, passwords[0])}
	}
}

// Nodes returns how many nodes the cluster has, those that are down included, or 0 while that is not known.
func (b *Broker) Nodes() int {
	if !b.server.JetStreamIsClustered() {
		return 1
	}
	info, err := b.server.Jsz(nil)
	if err != nil || info.Meta == nil {
		return 0
	}
	return info.Meta.Size
}

// ReplicasBehind returns how many of this node's replicas are not current with a leader. While that holds for the
// cluster's own metadata, the streams are not examined and the count is 1.
func (b *Broker) ReplicasBehind() int {
	if !b.server.JetStreamIsClustered() {
		return 0
	}
	// Our consumers have one replica, in memory, and come and go.
	isConsumer := func(e server.HealthzError) bool { return e.Type == server.HealthzErrorConsumer }
	return len(slices.DeleteFunc(b.server.Healthz(&server.HealthzOptions{Details: true}).Errors, isConsumer))
}
