package stored

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

const keyProxies = "ovnlb:proxies"

// storedProxies is the value of ovnlb:proxies.
type storedProxies struct {
	Digest  string                     `json:"digest"`
	Fronts  []intent.Front             `json:"fronts,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
	Proxies []intent.Proxy             `json:"proxies,omitempty"`

	StandIns []messages.Policy `json:"stand_ins,omitempty"`
}

func formatProxies(intent intent.Intent, protocol messages.Protocol) string {
	if intent.ProxyDigest == "" || protocol != messages.TCP {
		return ""
	}
	own := storedProxies{intent.ProxyDigest, intent.Fronts, map[string]messages.Subnet{}, intent.Registered, intent.StandIns}
	for _, front := range intent.Fronts {
		if subnet, known := intent.Subnets[front.SubnetID]; known {
			own.Subnets[front.SubnetID] = subnet
		}
	}
	return formatJSON("", own)
}

// readProxies ignores a damaged value, which the next rendering replaces.
func (d *decoder) readProxies(text string) {
	var own storedProxies
	if text == "" || json.Unmarshal([]byte(text), &own) != nil {
		return
	}
	d.Intent.ProxyDigest, d.Intent.Fronts, d.Intent.Registered = own.Digest, own.Fronts, own.Proxies
	d.Intent.StandIns = own.StandIns
	if len(own.Subnets) > 0 {
		maps.Copy(own.Subnets, d.Intent.Subnets)
		d.Intent.Subnets = own.Subnets
	}
}

// Digest identifies a value of plain data by its JSON form.
func Digest(value any) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(formatJSON("", value))))
}
