package stored

import (
	"ovnlb/messages"
)

// found is the value of ovnlb:found.
type found struct {
	Members map[string]string          `json:"members,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
}

func (e encoder) formatFound() string {
	intent := e.Intent
	if len(intent.Found) == 0 && e.old[keyFound] == "" {
		return ""
	}
	own := found{map[string]string{}, map[string]messages.Subnet{}}
	for _, pool := range e.Pools {
		for _, member := range pool.Members {
			if id := intent.Found[member.ID]; id != "" {
				own.Members[member.ID], own.Subnets[id] = id, intent.Subnets[id]
			}
		}
	}
	return e.writeJSON(keyFound, own)
}

// readFound ignores a damaged value, which the next rendering replaces.
func (d *decoder) readFound(text string) {
	own, err := readJSON[found](d, keyFound, text)
	if err != nil {
		return
	}
	for memberID, id := range own.Members {
		if subnet := own.Subnets[id]; messages.ValidID(id) && subnet.NetworkID != "" && subnet.Prefix.IsValid() {
			if d.Intent.Found == nil {
				d.Intent.Found = map[string]string{}
			}
			if _, known := d.Intent.Subnets[id]; !known {
				d.Intent = d.Intent.WithSubnet(id, subnet)
			}
			d.Intent.Found[memberID] = id
		}
	}
}
