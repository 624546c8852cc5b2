package life

import (
	"fmt"
	"time"

	"ovnlb/messages"
)

// removal first ends HAProxy and deletes the keys, which works even while Open vSwitch is out of reach.
type removal struct {
	shutDown bool
	retryAt  time.Time
}

func (m *Machine) advanceRemoval() {
	if m.planning.running && !m.planning.canceled {
		m.planning.canceled = true
		m.emit(CancelPlan{})
	}
	// Work that is under way could otherwise bring back a port or a file after its removal.
	underWay := m.planning.running || m.network.wiring != nil || m.forwarding.begunFor != nil || m.holding.busy
	if m.awaited != nil || underWay || !m.due(m.removal.retryAt) {
		return
	}
	if m.loading.current = nil; m.removal.shutDown && !m.files.open {
		m.await(Remove{})
	} else {
		m.await(Shutdown{})
	}
}

func (m *Machine) shutDown(err error) {
	if err != nil {
		m.removalFailed(err)
		return
	}
	m.proxy = proxy{removal: removal{shutDown: true}}
	m.emit(ReportProxy{messages.ProxyState{ID: m.config.ProxyID, Removed: true}})
}

func (m *Machine) removed(err error) {
	if err != nil {
		m.removalFailed(err)
		return
	}
	m.removal = removal{}
	m.enter("idle")
	if m.order.Remove { // Otherwise the proxy has been ordered again meanwhile.
		m.order, m.files.orderTaken = Ordered{}, true
		m.emit(Forget{})
	}
}

func (m *Machine) removalFailed(err error) {
	m.removal.retryAt = m.now.Add(retryDelay)
	m.logError(fmt.Errorf("removing the proxy: %w", err))
	m.enter("waiting")
}
