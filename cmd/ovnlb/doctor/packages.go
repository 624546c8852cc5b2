package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"ovnlb/octavia"
	"ovnlb/octavia/config"
)

// listDrivers prints what each installed distribution registers as the driver "ovn", and a mark if
// both of our wheels are installed.
const listDrivers = `
import importlib.metadata as metadata
for entry in metadata.entry_points(group="octavia.api.drivers", name="ovn") if hasattr(metadata, "EntryPoints") else [
        e for e in metadata.entry_points().get("octavia.api.drivers", ()) if e.name == "ovn"]:
    print(entry.value.partition(".")[0])
if all(any(metadata.distributions(name=name)) for name in ("ovnlb", "ovnlb-driver")):
    print("both_wheels")
`

func checkPackages(ctx context.Context, _ *config.Config) []Finding {
	const subject = "provider package"
	python := octavia.Python()
	output, err := exec.CommandContext(ctx, python, "-c", listDrivers).Output()
	switch drivers := strings.Fields(string(output)); {
	case err != nil:
		return []Finding{broken(subject, fmt.Errorf("%s: %w", python, err),
			"run this check where Octavia is installed").mild()}
	case slices.Contains(drivers, "ovn_octavia_provider"):
		return []Finding{broken(subject, fmt.Errorf("ovn-octavia-provider is still installed for %s", python),
			"uninstall it: Octavia cannot load two drivers named ovn in [api_settings] enabled_provider_drivers")}
	case !slices.Contains(drivers, "ovnlb_driver"):
		return []Finding{broken(subject, fmt.Errorf("ovnlb-driver is not installed for %s", python),
			"install it there: it is the driver ovn of [api_settings] enabled_provider_drivers")}
	case slices.Contains(drivers, "both_wheels"):
		return []Finding{{Warn, subject,
			"both ovnlb and ovnlb-driver are installed for " + python + ", and share files",
			"uninstall both, and install one of them again"}}
	}
	return []Finding{fine(subject, "ovnlb's driver is installed for %s", python)}
}
