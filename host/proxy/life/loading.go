package life

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/messages"
)

const (
	// restartGap keeps an HAProxy that dies at once from being started again without a pause.
	restartGap = time.Second
	// learnLimit is a little more than a worker waits for its predecessor's tables, and then for a peer's.
	learnLimit = 12 * time.Second
	// firstLoadPoll is the shortest pause between two looks for a new worker.
	firstLoadPoll = 10 * time.Millisecond
	// maxOutput is how much of what HAProxy prints during a load is kept.
	maxOutput = 16 << 10
)

// loading starts and reloads HAProxy.
type loading struct {
	// current is nil unless a start or a reload is under way.
	current *load
	update  update
	failure failure
	// startedAt is when this run last started HAProxy.
	startedAt time.Time
	// postponedUntil is when a reload that would have lost persistence is tried again.
	postponedUntil time.Time
}

type load struct {
	plan   *haproxy.Plan
	digest string
	reload bool
	// before has the workers that were there when it began.
	before master.Processes
	watch  LoadWatch
	output string
	pollAt time.Time
}

// slot is a place among the proxies of the host that may start or reload at once.
type slot struct{ requested, granted, used bool }

// planToRun returns nil if HAProxy must stay as it is for now.
func (m *Machine) planToRun() *haproxy.Plan {
	next, serving := m.record.Next, m.record.Serving
	switch {
	case m.network.outdated || !m.network.open || m.process != nil && !m.process.answering:
		return nil
	case m.planning.running:
		// The new plan falls back on what is served, so that must not change. A dead HAProxy need not wait for it.
		if m.process != nil || next != nil || len(m.missingFrom(proxyOf(serving))) > 0 {
			return nil
		}
		return serving
	case next == nil || m.awaitingPorts() || m.forwardingBehind():
		return serving
	case m.process == nil && m.loading.failure.plan == next && serving != nil:
		return serving // The next plan has just failed, and serving as before is better than not at all.
	}
	return next
}

func (m *Machine) beginLoad() {
	plan, l := m.planToRun(), &m.loading
	if plan == nil {
		return
	}
	config, err := m.render(plan)
	if m.process == nil && !plan.Proxy.NeedsHAProxy() {
		m.serves(plan, haproxy.Config{})
		return
	}
	if err == nil && m.process != nil && m.process.digest == config.Digest && !m.process.draining && !m.patch().Unfinished {
		m.serves(plan, config)
		return
	}
	if l.failure.holdsBack(plan, m.record.Serving) && !m.due(l.failure.retryAt) {
		return
	}
	if plan == m.record.Next { // If it were served unsaved, the next run would go back to a plan that blocks less.
		err = cmp.Or(err, m.files.saveErr)
	}
	if err != nil {
		m.planFailed(plan, err)
		return
	}
	if m.process != nil && m.beginUpdate(plan, config) {
		return
	}
	if m.process == nil && !m.due(l.startedAt.Add(restartGap)) || !m.due(l.postponedUntil) || !m.acquireSlot() {
		return
	}
	m.saveTraffic() // The saved ledger should not remember a worker whose number a new one could get.
	m.slot.used = true
	l.current = &load{plan: plan, digest: config.Digest, reload: m.process != nil}
	files := m.filesOf(plan, config)
	if p := m.process; p == nil {
		l.startedAt = m.now
		m.await(Start{Files: files, Size: plan.Proxy.Size})
	} else {
		m.await(Reload{
			Files: files, Detain: !p.draining && !p.detained[p.workers.Current], NewAddresses: m.newAddresses(plan),
			KeepPersistence: !p.draining && m.since(p.loadedAt) <= learnLimit,
		})
	}
}

func (m *Machine) filesOf(plan *haproxy.Plan, config haproxy.Config) Files {
	return Files{Config: config, Secrets: secretsOf(&plan.Proxy), MembersUp: m.membersUp(config)}
}

func (m *Machine) acquireSlot() bool {
	if !m.slot.requested {
		m.slot.requested = true
		m.emit(AcquireSlot{})
	}
	return m.slot.granted
}

// releaseUnusedSlot follows beginLoad, which has not taken the slot if the reason to ask for it has gone.
func (m *Machine) releaseUnusedSlot() {
	if m.slot.granted && !m.slot.used {
		m.releaseSlot()
	}
}

func (m *Machine) releaseSlot() {
	m.slot = slot{}
	m.emit(ReleaseSlot{})
}

// newAddresses lists where a plan listens and the one that is served does not.
func (m *Machine) newAddresses(plan *haproxy.Plan) (addresses []netip.AddrPort) {
	for _, listener := range plan.Proxy.WithoutForwarded().Listeners {
		samePort := func(l messages.Listener) bool { return l.Port == listener.Port && !l.Forwarded() }
		isNew := m.record.Serving != nil && !slices.ContainsFunc(m.record.Serving.Proxy.Listeners, samePort)
		for _, port := range plan.Proxy.Ports {
			if isNew && port.VIP.IsValid() {
				addresses = append(addresses, netip.AddrPortFrom(port.Address.Addr(), listener.Port))
			}
		}
	}
	return addresses
}

// serves notes that HAProxy runs a plan. If that is the next one, the secrets that nothing uses any more are deleted.
func (m *Machine) serves(plan *haproxy.Plan, config haproxy.Config) {
	if plan == m.record.Next {
		m.record.Serving, m.record.Next, m.network.dueAt = plan, nil, time.Time{}
		keep := map[string]bool{}
		for name := range config.Files {
			keep[name] = true
		}
		for _, id := range secretsOf(m.record.Wanted, &plan.Proxy) {
			keep[haproxy.SecretFile(id)] = true
		}
		m.syncFiles(m.record, keep)
	}
	if m.record.Next == nil {
		m.loading.failure = failure{}
	}
}

func (m *Machine) planFailed(plan *haproxy.Plan, err error) {
	m.loading.current, m.loading.failure = nil, m.loading.failure.add(plan, m.record.Serving, err, m.now)
	m.files.syncAt = time.Time{} // A damaged file may be the cause.
	m.due(m.loading.failure.retryAt)
}

func (m *Machine) started(err error) {
	if err != nil {
		m.planFailed(m.loading.current.plan, err)
		return
	}
	m.process = newProcess()
	m.awaitWorker(master.Processes{})
}

func (m *Machine) reloadSignalled(result Signalled, err error) {
	if result.Detained {
		m.process.detained[result.Workers.Current] = true
	}
	switch {
	case err != nil:
		m.planFailed(m.loading.current.plan, err)
		m.process.poll.listedAt = time.Time{} // The master may be what has failed.
	case result.Postponed:
		m.loading.current, m.loading.postponedUntil = nil, m.now.Add(pollInterval/2)
	default:
		m.awaitWorker(result.Workers)
	}
}

func (m *Machine) awaitWorker(before master.Processes) {
	l := m.loading.current
	l.before, l.watch, l.pollAt = before, WatchLoad(m.now), m.now.Add(firstLoadPoll)
}

func (m *Machine) advanceLoad() {
	if l := m.loading.current; l != nil && m.due(l.pollAt) {
		m.await(PollLoad{Previous: l.before.Current, Activities: m.since(l.watch.silence.seenAt) >= pollInterval})
	}
}

// loadPolled ends the wait when a new worker has taken over, the master has given up, or nothing moves any more.
func (m *Machine) loadPolled(result LoadPolled, err error) {
	l, p := m.loading.current, m.process
	l.output += result.Output
	l.output = l.output[max(0, len(l.output)-maxOutput):]
	l.pollAt = m.now.Add(min(max(m.since(l.watch.began)/10, firstLoadPoll), pollInterval))
	if result.Activities != nil {
		loaders := map[int]jail.Activity{}
		for number, activity := range result.Activities {
			// The traffic of the earlier workers says nothing about the new one.
			if number != l.before.Current && !slices.Contains(l.before.Old, number) {
				loaders[number] = activity
			}
		}
		l.watch = l.watch.Add(m.now, loaders)
	}
	switch {
	case err == nil && result.Workers.Failed && result.Workers.Reloads > l.before.Reloads:
		p.workers = result.Workers
		m.loadFailed(errors.New(cmp.Or(haproxy.Alert(l.output), "the master could not load it")))
	case err == nil && result.Digest == l.digest:
		p.workers, p.digest, p.draining, p.answering, p.silence = result.Workers, l.digest, false, true, silence{}
		p.loadedAt, p.poll, p.unverified, m.loading.current = m.now, poll{}, true, nil
		p.loaded, p.unrecorded, p.removedInUse, m.record.Patch = l.digest, false, false, nil
		if l.reload {
			m.emit(Count{Reloaded})
			m.log("reloaded HAProxy")
		} else {
			m.log("started HAProxy")
		}
	case l.watch.Stalled():
		// A master that has not even begun has lost its program, as when its container's image has been deleted.
		p.doomed = p.doomed || err == nil && result.Workers.Reloads == l.before.Reloads && len(m.atLimit()) == 0
		m.loadFailed(errors.New("no new worker has answered"))
	}
}

// loadFailed leaves the earlier worker serving after a reload. After a start there is nothing worth keeping.
func (m *Machine) loadFailed(err error) {
	l := m.loading.current
	if l.reload {
		m.emit(Count{ReloadFailed})
		m.planFailed(l.plan, fmt.Errorf("reloading HAProxy: %w", err))
		if len(m.process.workers.Old) >= manyOldWorkers {
			m.endOldestWorker("there may be no room for a new one")
		}
	} else {
		m.process.doomed = true
		m.planFailed(l.plan, fmt.Errorf("starting HAProxy: %w", err))
	}
}

// advanceVerification checks the files of each new worker. They can be damaged while it loads them, and nothing
// has checked them if someone else has asked for the reload.
func (m *Machine) advanceVerification() {
	if m.process == nil || !m.process.unverified {
		return
	}
	m.process.unverified = false
	if plan, config := m.runningPlan(); plan != nil {
		m.await(VerifyFiles{Files: Files{Config: config, Secrets: secretsOf(&plan.Proxy)}})
		return
	}
	m.filesVerified(errors.New("no configuration is known"))
	m.advanceKill()
}

func (m *Machine) filesVerified(err error) {
	plan, config := m.runningPlan()
	if err == nil {
		if plan != nil && !m.planning.running { // The next plan falls back on what is served, so this must come first.
			m.serves(plan, config)
		}
		return
	}
	err = fmt.Errorf("HAProxy's new worker cannot be trusted, and is replaced: %w", err)
	m.logError(err)
	if m.process.doomed = true; plan != nil {
		m.planFailed(plan, err)
	}
}
