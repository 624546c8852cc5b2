package life

import (
	"ovnlb/host/haproxy"
)

const (
	// oldPerRound bounds the earlier workers that one poll asks. With more of them, they take turns.
	oldPerRound = 8
	// manyOldWorkers is how many a master of release 0.1.0 has room for.
	manyOldWorkers = 64
)

// oldWorkersToRead always includes the youngest, which is the likeliest to have finished.
func (m *Machine) oldWorkersToRead() (workers []int) {
	p := m.process
	old := p.workers.Old
	if len(old) <= oldPerRound {
		return old
	}
	for range oldPerRound - 1 {
		p.oldTurn++
		workers = append(workers, old[p.oldTurn%(len(old)-1)])
	}
	return append(workers, old[len(old)-1])
}

// boundOldWorkers lets each earlier worker keep its connections for as long as there is room for it.
func (m *Machine) boundOldWorkers(memory int) {
	switch old := m.process.workers.Old; {
	case len(old) > haproxy.MaxOldWorkers:
		m.endOldestWorker("HAProxy can keep no more of them")
	case len(old) > 0 && memory > m.limits().MemoryMiB<<20/8*7:
		m.endOldestWorker("the proxy is running out of memory")
	}
}

func (m *Machine) endOldestWorker(reason string) {
	old := m.process.workers.Old
	m.log("ended the oldest of %d earlier workers, with its %d connections, because %s", len(old), m.traffic.ledger.active(old[0]), reason)
	m.emit(Count{WorkerEnded})
	m.emit(KillWorker{old[0]})
}
