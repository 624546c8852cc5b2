package observed

import (
	"strings"
)

const neutronPrefix = "neutron-"

// SwitchName is the name of a network's switch.
func SwitchName(networkID string) string { return neutronPrefix + networkID }

// NetworkOf is the inverse of SwitchName. It returns "" for a switch that is not Neutron's.
func NetworkOf(switchName string) string {
	if networkID, ok := strings.CutPrefix(switchName, neutronPrefix); ok {
		return networkID
	}
	return ""
}
