package life

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

const (
	// newSecretPatience is how long a listener or a pool keeps its earlier, laxer authentication while the
	// secrets of the new one are on their way. After that it is closed until they come.
	newSecretPatience = 15 * time.Second
	// lostSecretPatience is how long a change waits for a secret that the directory has lost.
	lostSecretPatience = 10 * time.Second
	// planRetryDelay follows a plan that has failed with no object to blame.
	planRetryDelay = 10 * time.Second
)

// planning turns specifications into plans that HAProxy takes.
type planning struct {
	// stale means that the specification or the secrets have changed since the last plan was begun.
	stale             bool
	running, canceled bool
	// fresh means that the newest plan has not had its chance to be loaded.
	fresh bool
	// lacking has the specification's secrets that the daemon is asked for, and askedAt is when one last joined them.
	lacking []messages.SecretID
	askedAt time.Time
	// expecting means that the last plan was made while those were still expected.
	expecting bool
	// postponedAt is when a change began to wait for a lost secret.
	postponedAt time.Time
	// err is why there is no plan for the specification, until the next attempt at retryAt.
	err     error
	retryAt time.Time
	// rendered has the configurations of the record's plans.
	rendered map[*haproxy.Plan]rendering
}

type rendering struct {
	config haproxy.Config
	err    error
}

func (m *Machine) noteMissingSecrets() {
	p, lacking := &m.planning, m.missingFrom(m.record.Wanted)
	if slices.ContainsFunc(lacking, func(id messages.SecretID) bool { return !slices.Contains(p.lacking, id) }) {
		p.askedAt = m.now
	}
	toLoad := m.record.Next
	if toLoad == nil && m.process == nil {
		toLoad = m.record.Serving
	}
	p.stale = p.stale || !slices.Equal(lacking, p.lacking) || len(m.missingFrom(proxyOf(toLoad))) > 0
	p.lacking = lacking
}

// advanceChange plans before it loads, so that a burst of orders leads to one reload. A plan that has just been
// made goes first all the same, or a steady stream of orders would keep every plan from being served.
func (m *Machine) advanceChange() {
	if m.record.Wanted.Retiring || m.loading.current != nil {
		return
	}
	if m.planning.fresh {
		m.planning.fresh = false
		m.beginLoad()
	}
	m.inTurn(m.beginPlan, m.beginLoad)
}

func (m *Machine) beginPlan() {
	p := &m.planning
	expecting := len(p.lacking) > 0 && !m.due(p.askedAt.Add(newSecretPatience))
	p.stale, p.expecting = p.stale || p.expecting && !expecting, expecting
	// The first poll of an HAProxy that was picked up usually shows that its configuration needs no check.
	unpolled := m.process != nil && !m.process.polled()
	if !p.stale || p.running || m.slot.requested || unpolled || m.awaitingLostSecret() || !m.due(p.retryAt) {
		return
	}
	plan := MakePlan{Wanted: m.record.Wanted, ExpectsSecrets: expecting}
	if m.record.Serving != nil {
		plan.Previous = *m.record.Serving
	}
	if m.record.Next != nil {
		plan.Previous.Refusals = m.record.Next.Refusals
	}
	if m.process != nil {
		_, running := m.runningPlan()
		plan.Running = running.Checked
	}
	p.stale, p.running, p.postponedAt = false, true, time.Time{}
	m.emit(plan)
}

// awaitingLostSecret holds a new plan back while HAProxy serves with a secret that the directory has lost.
// That plan would close the secret's listener, which is worth it only for a change that cannot wait any longer.
func (m *Machine) awaitingLostSecret() bool {
	p := &m.planning
	isLacking := func(id messages.SecretID) bool { return slices.Contains(p.lacking, id) }
	if m.process == nil || !slices.ContainsFunc(secretsOf(proxyOf(m.record.Serving)), isLacking) {
		return false
	}
	if !couldServeMore(*m.record.Wanted, *m.record.Serving) {
		p.postponedAt = time.Time{}
		return true
	}
	p.postponedAt = cmp.Or(p.postponedAt, m.now)
	return !m.due(p.postponedAt.Add(lostSecretPatience))
}

// couldServeMore reports whether a new plan could serve more of the specification than this one does.
func couldServeMore(wanted messages.Proxy, serving haproxy.Plan) bool {
	// The revision stands for the listeners and pools, and a plan keeps no stand-ins.
	wanted.Listeners, wanted.Pools, wanted.StandIns = serving.Proxy.Listeners, serving.Proxy.Pools, nil
	return !reflect.DeepEqual(wanted, serving.Proxy) ||
		slices.ContainsFunc(serving.Rejected, func(r messages.Rejection) bool { return r.AwaitsSecret })
}

func (m *Machine) planned(e Planned) {
	p := &m.planning
	if p.running = false; p.canceled {
		p.canceled, p.stale = false, true
		return
	}
	if p.err = e.Err; e.Err != nil {
		if !p.stale { // An order that has come meanwhile does not wait for this one's retry.
			p.stale, p.retryAt = true, m.now.Add(planRetryDelay)
		}
		m.files.syncAt = time.Time{} // A damaged file may be the cause.
		return
	}
	known := map[messages.Object]string{}
	if previous := cmp.Or(m.record.Next, m.record.Serving); previous != nil {
		for _, rejection := range previous.Rejected {
			known[rejection.Object] = rejection.Reason
		}
	}
	for _, rejection := range e.Plan.Rejected {
		if !rejection.AwaitsSecret && known[rejection.Object] != rejection.Reason {
			m.emit(Count{Rejected})
			m.logError(&haproxy.Fault{Rejection: rejection})
		}
	}
	m.record.Next, p.fresh, m.files.syncAt = &e.Plan, true, time.Time{}
}

// render takes one of the record's plans, and renders it only once.
func (m *Machine) render(plan *haproxy.Plan) (haproxy.Config, error) {
	p := &m.planning
	maps.DeleteFunc(p.rendered, func(old *haproxy.Plan, _ rendering) bool {
		return old != m.record.Serving && old != m.record.Next
	})
	r, known := p.rendered[plan]
	if !known {
		if r.config, r.err = haproxy.Render(plan.Proxy, m.config.Limits); r.err != nil {
			r.err = fmt.Errorf("rendering the configuration: %w", r.err)
		}
		if p.rendered == nil {
			p.rendered = map[*haproxy.Plan]rendering{}
		}
		p.rendered[plan] = r
	}
	return r.config, r.err
}

// runningPlan returns the plan whose configuration the current worker has, or nil.
func (m *Machine) runningPlan() (*haproxy.Plan, haproxy.Config) {
	for _, plan := range []*haproxy.Plan{m.record.Next, m.record.Serving} {
		if plan == nil {
			continue
		}
		if config, err := m.render(plan); err == nil && config.Digest == m.process.digest {
			return plan, config
		}
	}
	return nil, haproxy.Config{}
}
