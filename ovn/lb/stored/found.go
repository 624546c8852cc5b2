package stored

import (
	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

// found is the value of ovnlb:found.
type found struct {
	Members map[string]string          `json:"members,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
}

func formatFound(intent intent.Intent, pools []messages.Pool) string {
	if len(intent.Found) == 0 {
		return ""
	}
	own := found{map[string]string{}, map[string]messages.Subnet{}}
	for _, pool := range pools {
		for _, member := range pool.Members {
			if id := intent.Found[member.ID]; id != "" {
				own.Members[member.ID], own.Subnets[id] = id, intent.Subnets[id]
			}
		}
	}
	return formatJSON("", own)
}

// readFound ignores a damaged value, which the next rendering replaces.
func (d *decoder) readFound(text string) {
	var own found
	if text == "" || json.Unmarshal([]byte(text), &own) != nil {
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
