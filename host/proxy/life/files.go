package life

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

// files follows the proxy's directory. An order counts as taken only once it is saved there.
type files struct {
	open       bool
	orderTaken bool
	// orderErr is why the order has not been taken, and retryAt is the time of the next attempt.
	orderErr error
	retryAt  time.Time
	// saveErr is why the directory does not hold the present record.
	saveErr error
	// syncAt is when the directory is next compared with the record. It is zero when that must happen at once.
	syncAt time.Time
	// missing has the secrets of the specification and of the plans that the directory lacks.
	missing []messages.SecretID
}

func (m *Machine) advanceOpening() {
	switch {
	case m.files.orderTaken || !m.due(m.files.retryAt):
	case m.config.Problem == nil:
		m.files.orderTaken = true
		m.await(Open{Create: m.order.Proxy != nil})
	case m.order.Proxy != nil:
		m.files.orderTaken = true
		m.reportNoProxy(fmt.Errorf("this host cannot run proxies: %w", m.config.Problem))
	}
}

func (m *Machine) opened(found Opened, err error) {
	if err != nil {
		m.files.orderTaken, m.files.retryAt = false, m.now.Add(retryDelay)
		m.reportNoProxy(err)
		return
	}
	if !found.Exists {
		return
	}
	m.files, m.record = files{open: true}, found.Record
	m.traffic = traffic{ledger: found.Ledger, changed: true}
	m.members = newMembers(found.Members)
	m.planning.stale, m.network.outdated = true, true
	if found.Running {
		m.process = newProcess()
		m.process.unrecorded = m.record.Wanted == nil
		m.log("picked up the running HAProxy")
	}
}

// advanceFiles saves a new order, and otherwise mends the directory before HAProxy needs it.
func (m *Machine) advanceFiles() {
	if m.order.Proxy != nil && !m.files.orderTaken && m.due(m.files.retryAt) {
		m.files.orderTaken = true
		wanted := *m.order.Proxy
		if wanted.Secrets = nil; !reflect.DeepEqual(&wanted, m.record.Wanted) {
			m.syncFiles(m.recordWith(&wanted), nil)
			return
		}
		if m.files.orderErr = nil; len(m.order.Proxy.Secrets) > 0 {
			m.files.syncAt = time.Time{}
		}
	}
	if m.record.Wanted != nil && m.due(m.files.syncAt) {
		m.syncFiles(m.record, nil)
	}
}

func (m *Machine) recordWith(wanted *messages.Proxy) Record {
	record := m.record
	record.Wanted, record.RetiringSince = wanted, time.Time{}
	if wanted.Retiring {
		record.RetiringSince = cmp.Or(m.record.RetiringSince, m.now)
	}
	return record
}

func (m *Machine) syncFiles(record Record, keep map[string]bool) {
	sync := SyncFiles{Record: record, Keep: keep}
	sync.Needed = secretsOf(record.Wanted, m.record.Wanted, proxyOf(record.Serving), proxyOf(record.Next))
	if m.order.Proxy != nil {
		sync.Secrets = m.order.Proxy.Secrets
	}
	m.await(sync)
}

func (m *Machine) filesSynced(asked SyncFiles, result FilesSynced, err error) {
	wanted := asked.Record.Wanted
	isOrder := wanted != m.record.Wanted
	if isOrder && err != nil { // A proxy that cannot take its order, as on a full tmpfs, goes on with the one before.
		m.files.orderTaken, m.files.orderErr, m.files.retryAt = false, err, m.now.Add(retryDelay)
		if m.record.Wanted == nil {
			m.reportNoProxy(err)
		}
		return
	}
	if isOrder {
		m.portsOrdered(wanted.Ports)
		m.record.Wanted, m.record.RetiringSince, m.files.orderErr = wanted, asked.Record.RetiringSince, nil
	}
	if isOrder || result.Gained {
		m.planning.stale, m.planning.retryAt = true, time.Time{}
	}
	m.files.saveErr, m.files.missing, m.files.syncAt = err, result.Missing, aligned(m.now.Add(auditInterval))
	if m.logError(err); err != nil {
		m.files.syncAt = m.now.Add(retryDelay)
	}
	if asked.Record != m.record { // The record has changed again meanwhile.
		m.files.syncAt = time.Time{}
	}
	m.noteMissingSecrets()
}

// missingFrom lists the secrets of a specification that the directory lacks.
func (m *Machine) missingFrom(proxy *messages.Proxy) (missing []messages.SecretID) {
	for _, id := range secretsOf(proxy) {
		if slices.Contains(m.files.missing, id) {
			missing = append(missing, id)
		}
	}
	return missing
}

func secretsOf(proxies ...*messages.Proxy) (ids []messages.SecretID) {
	for _, proxy := range proxies {
		if proxy != nil {
			haproxy.Secrets(*proxy, func(id messages.SecretID, _ messages.Object) { ids = append(ids, id) })
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func proxyOf(plan *haproxy.Plan) *messages.Proxy {
	if plan == nil {
		return nil
	}
	return &plan.Proxy
}
