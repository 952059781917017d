//go:build unix

package faults

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

// An injector injects one fault at a time, each after the cluster has recovered.
type injector struct {
	*cluster
	trade  *conversations
	random *rand.Rand
}

// A kind of fault chooses its victim, and may arrange the cluster for it.
type kind struct {
	name string
	plan func(*injector) fault
}

// A fault lasts until every client has service again, and is then healed.
type fault struct {
	victim       *node // nil if all nodes are up after the injection
	inject, heal func()
	// outage means that a fault without a victim leaves JetStream without leaders.
	outage bool
}

var kinds = []kind{
	{"kill the service", func(in *injector) fault {
		// With the streams led elsewhere, no election hides how long the service's own replacement takes.
		victim := in.serviceLeader()
		in.next(victim).lead(slices.DeleteFunc(slices.Clone(in.streams), func(stream string) bool { return in.leader(stream) != victim })...)
		return kill(victim)
	}},
	{"kill a stream's leader", func(in *injector) fault { return kill(in.hubLeader()) }},
	{"kill any node", func(in *injector) fault { return kill(in.anyNode()) }},
	{"freeze a node", func(in *injector) fault {
		victim := in.busyNode()
		return fault{victim: victim,
			inject: func() { victim.signal(syscall.SIGSTOP) }, heal: func() { victim.signal(syscall.SIGCONT) }}
	}},
	{"cut a node off", func(in *injector) fault {
		victim := in.busyNode()
		return fault{victim: victim,
			inject: func() { in.cut(victim, in.next(victim), in.next(in.next(victim))) }, heal: in.network.heal}
	}},
	{"cut one link for 4 s", func(in *injector) fault {
		// A standby that gets no heartbeats from the leader starts too, and both may reach the journal.
		working := in.serviceLeader()
		return fault{inject: func() {
			in.cut(working, in.next(working))
			in.sleep(4 * time.Second)
			in.network.heal()
		}}
	}},
	{"move the leaders", func(in *injector) fault {
		// It also spreads them again, so that later faults meet other layouts.
		to := in.next(in.hubLeader())
		streams := slices.DeleteFunc(slices.Clone(in.streams), func(stream string) bool { return in.leader(stream) == to })
		in.random.Shuffle(len(streams), func(i, j int) { streams[i], streams[j] = streams[j], streams[i] })
		return fault{inject: func() { to.lead(streams[:(len(streams)+1)/2]...) }}
	}},
	{"rolling restart", func(in *injector) fault {
		return fault{inject: func() {
			for _, i := range in.random.Perm(nodeCount) {
				in.nodes[i].stop()
				in.nodes[i].start()
				in.awaitHealthy()
			}
		}}
	}},
	{"kill all three", func(in *injector) fault {
		return fault{outage: true, inject: func() {
			for _, n := range in.nodes {
				n.signal(syscall.SIGKILL)
			}
			for _, n := range in.nodes {
				<-n.done
				n.start()
			}
		}}
	}},
	{"a slow link", func(in *injector) fault { return fault{inject: in.slowLink} }},
	{"a flood", func(in *injector) fault { return fault{inject: in.flood} }},
	{"kill the seller", func(in *injector) fault { return in.killPartner(seller) }},
	{"kill the shipper", func(in *injector) fault { return in.killPartner(shipper) }},
	{"kill both partners", func(in *injector) fault { return in.killPartner(seller, shipper) }},
}

func kill(victim *node) fault { return fault{victim: victim, inject: victim.kill, heal: victim.start} }

func (in *injector) killPartner(names ...party) fault {
	return fault{inject: func() {
		for _, name := range names {
			in.trade.partners[name].kill()
			in.trade.partners[name].start()
		}
		for _, name := range names {
			in.trade.partners[name].awaitReady()
		}
	}}
}

func (in *injector) cut(victim *node, from ...*node) {
	for _, other := range from {
		victim.note("cut from " + other.name)
		in.network.cut(victim.index, other.index)
	}
	if victim.reaches(from[0]) == nil {
		in.Fatalf("%s has found a way round the proxies to %s", victim.name, from[0].name)
	}
}

func (in *injector) anyNode() *node { return in.nodes[in.random.IntN(nodeCount)] }

func (in *injector) hubLeader() *node {
	return in.leader([]string{hubInput, hubJournal}[in.random.IntN(2)])
}

// busyNode returns a node whose loss interrupts the load.
func (in *injector) busyNode() *node {
	if in.random.IntN(2) == 0 {
		return in.serviceLeader()
	}
	return in.hubLeader()
}

func (in *injector) inject(k kind) measurement {
	f := k.plan(in)
	probes := startProbes(in.cluster, in.trade)
	defer probes.stop()
	probes.awaitService()
	in.sleep(time.Duration(in.random.Int64N(int64(400 * time.Millisecond)))) // out of step with the heartbeats

	m, injected := measurement{kind: k.name}, time.Now()
	f.inject()
	probes.awaitService()
	m.agreements, m.conversations = probes.longestWaits(injected)
	witness := in.nodes[0]
	if f.victim != nil {
		m.victim, witness = f.victim.name, in.next(f.victim)
	}
	if f.victim != nil || f.outage {
		m.election = witness.election(injected, injected.Add(m.agreements))
	}

	mended := time.Now()
	if f.heal != nil {
		f.victim.note("heal")
		f.heal()
	}
	in.awaitHealthy()
	probes.awaitService()
	m.rejoining, _ = probes.longestWaits(mended)
	if f.victim != nil {
		m.reelection = witness.election(mended, time.Now())
	}
	m.took = time.Since(injected)
	return m
}

// election is how long after a fault JetStream had leaders for both of the hub's streams, according to JetStream.
// It is zero if neither was elected before service resumed.
func (n *node) election(injected, resumed time.Time) (longest time.Duration) {
	for _, stream := range []string{hubInput, hubJournal} {
		n.await(stream+" has a leader", func() error {
			info, err := n.info(stream)
			if err == nil && info.Cluster.LeaderSince != nil && info.Cluster.LeaderSince.Before(resumed.Add(probePause)) {
				longest = max(longest, info.Cluster.LeaderSince.Sub(injected))
			}
			return err
		})
	}
	return longest
}
