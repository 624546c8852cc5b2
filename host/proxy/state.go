package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"ovnlb/messages"
)

func (a *actor) finished() bool { return a.record.Wanted.Retiring && a.process == nil && !a.unreported }

// report says nothing about an HAProxy that was picked up until it is known whether that serves.
func (a *actor) report() {
	unknown := !a.answering && a.silence.polls == 0 || a.answering && a.gateways.State() == messages.ProbePending
	if port, _ := a.unbound(true); !a.reported && a.process != nil && a.startedAt.IsZero() && unknown && port == "" {
		return
	}
	obstacle, fault := a.obstacle(), a.fault()
	state := messages.ProxyState{
		ID: a.id, Up: obstacle == "", Settled: a.settled(), Finished: a.finished(), Wanted: a.lacking, Peers: a.view(),
		Problem: obstacle,
	}
	if serving := a.record.Serving; serving != nil {
		state.Revision, state.Rejected = serving.Proxy.Revision, serving.Rejected
		for _, listener := range serving.Proxy.Listeners {
			state.Listeners = append(state.Listeners, listener.ID)
		}
	}
	switch {
	case state.Finished:
		state.Wanted, state.Problem = nil, ""
		a.stopPinging()
		a.self.Enter("finished")
	case fault != nil:
		state.Problem = fault.Error()
		a.self.Rest(fault)
	case a.record.Wanted.Retiring:
		a.self.Enter("retiring")
	case state.Up:
		a.self.Enter("serving")
	default:
		a.self.Enter("down")
	}
	a.reported, a.wasUp = true, a.wasUp || state.Up
	a.reports.SetProxy(state)
}

// obstacle says why the proxy is not up, and is empty if it is.
func (a *actor) obstacle() string {
	switch port, _ := a.unbound(true); {
	case port != "":
		return fmt.Sprintf("ovn-controller has not bound port %s", port)
	case a.process == nil:
		return "HAProxy is not running"
	case a.draining:
		return "HAProxy is finishing its connections"
	case !a.answering:
		return "HAProxy does not answer"
	case a.gateways.State() == messages.ProbePending:
		return "the front subnet's gateway has not answered yet"
	case a.gateways.State() != messages.ProbePassing:
		return "the front subnet's gateway does not answer"
	case !a.wasUp && a.checking(): // Clients would otherwise reach members that the other proxies know to be down.
		return "HAProxy is checking the members"
	}
	return ""
}

// fault is what needs an operator, or keeps the proxy from taking its revision.
func (a *actor) fault() error {
	var unbound error
	if port, since := a.unbound(false); port != "" && time.Since(since) > bindPatience {
		unbound = errors.New("ovn-controller has not bound port " + port +
			": check that it runs, and that Neutron calls this host " + a.name)
	}
	return cmp.Or(a.orderErr, a.planErr, a.wireErr, a.failure.err, unbound)
}
