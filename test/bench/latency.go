package main

import (
	"fmt"

	"ovnlb/test/cloud"
)

// maxGrowth is how much slower an operation may be in a cloud ten times the size.
const maxGrowth = 1.5

// specimen is the objects of one load balancer that goes through its whole life.
type specimen struct {
	lb       *cloud.LoadBalancer
	listener cloud.Listener
	pool     cloud.Pool
	member   cloud.Member
	monitor  cloud.Monitor
}

const memberUpdate = "member update"

var life = []struct {
	verb string
	call func(cloud.API, *specimen) error
}{
	{"load balancer create", func(api cloud.API, s *specimen) error { return api.CreateLoadBalancer(s.lb) }},
	{"listener create", func(api cloud.API, s *specimen) error { return api.CreateListener(s.lb.ID, &s.listener) }},
	{"pool create", func(api cloud.API, s *specimen) error {
		s.pool.ListenerID = s.listener.ID
		return api.CreatePool(s.lb.ID, &s.pool)
	}},
	{"member create", func(api cloud.API, s *specimen) error { return api.CreateMember(s.pool.ID, &s.member) }},
	{"monitor create", func(api cloud.API, s *specimen) error { return api.CreateMonitor(s.pool.ID, &s.monitor) }},
	{"member delete", func(api cloud.API, s *specimen) error { return api.Delete(s.member.ID) }},
	{"load balancer delete", func(api cloud.API, s *specimen) error { return api.Delete(s.lb.ID) }},
}

// delay is the milliseconds from a call to its status, and those that the server was not at work.
type delay struct{ whole, outsideServer float64 }

// latency times one operation at a time. The clouds take turns.
func (b *bench) latency() []row {
	small, large := b.standalone(b.small), b.standalone(b.large)
	before, after := map[string][]delay{}, map[string][]delay{}
	for range b.repeats {
		small.timeEachVerb(b.lone, before)
		large.timeEachVerb(b.lone, after)
	}
	small.awaitQuiet()
	large.awaitQuiet()

	whole, outside := func(d delay) float64 { return d.whole }, func(d delay) float64 { return d.outsideServer }
	format := fmt.Sprintf("%%.2f at %s, %%.2f ms at %s", large, small)
	rows := []row{atMost(maxGrowth, "Latency: "+memberUpdate, format, median(after[memberUpdate], whole), median(before[memberUpdate], whole))}
	for _, step := range life {
		was, now := before[step.verb], after[step.verb]
		r := atMost(maxGrowth, "Latency: "+step.verb, format, median(now, whole), median(was, whole))
		if rows = append(rows, r); r.verdict == metIf(false) {
			rows[len(rows)-1] = row{measure: r.measure, measured: r.measured}
			rows = append(rows, atMost(maxGrowth, "  less the server's CPU time", format, median(now, outside), median(was, outside)))
		}
	}
	return rows
}

func (s *site) timeEachVerb(count int, delays map[string][]delay) {
	note := func(verb string, operation func()) {
		before := s.serverCPU()
		took := timed(operation)
		delays[verb] = append(delays[verb], delay{milliseconds(took), milliseconds(took - (s.serverCPU() - before))})
	}
	for _, neighbour := range s.spread(count) {
		note(memberUpdate, func() { s.enable(neighbour, false) })
		note(memberUpdate, func() { s.enable(neighbour, true) })

		server := neighbour.Pools[0].Members[0]
		subject := &specimen{
			lb:       s.Neutron.Subnet(neighbour.SubnetID).LoadBalancer(),
			listener: cloud.Listener{Protocol: "TCP", Port: 80},
			pool:     cloud.Pool{Protocol: "TCP"},
			member:   cloud.Member{Address: server.Address, Port: server.Port, SubnetID: server.SubnetID},
		}
		for _, step := range life {
			note(step.verb, func() { s.complete(subject.lb, step.call(s.host.API, subject)) })
		}
	}
}
