package ovn

import (
	"ovnlb/messages"
	"ovnlb/ovn/lb/stored"
)

func (u *update) listAuxiliary(row *balancerRow) {
	id, role, ok := stored.ParseAuxiliaryName(row.name)
	if !ok {
		return
	}
	row.helps, row.Role = id, role
	u.auxiliaryOf.add(id, row.UUID)
	if row.OnTrial() {
		u.trials[row] = true
	}
	if row.Flushes() {
		u.flushes[row] = uptime()
	}
	u.wake(id, messages.CauseTopology)
}

func (u *update) unlistAuxiliary(row *balancerRow) {
	if row.helps == "" {
		return
	}
	u.auxiliaryOf.remove(row.helps, row.UUID)
	delete(u.trials, row)
	delete(u.flushes, row)
	u.wake(row.helps, messages.CauseTopology)
	row.helps, row.Role = "", ""
}
