package ovn

import (
	"reflect"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// SetRights replaces all that is known about the rights of load balancers' projects, and wakes those for which
// it is news. The caller must not change the map afterwards.
func (d *Databases) SetRights(rights map[string]observed.Rights) {
	var notice Notice
	d.mu.Lock()
	for id, own := range rights {
		if !reflect.DeepEqual(own, d.rights[id]) {
			notice.Wakes = append(notice.Wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseTopology})
			d.revision++
		}
	}
	d.rights = rights
	d.mu.Unlock()
	if len(notice.Wakes) > 0 {
		d.notify(notice)
	}
}

func (v View) Rights(loadBalancerID string) observed.Rights { return v.rights[loadBalancerID] }
