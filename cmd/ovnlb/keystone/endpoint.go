package keystone

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// endpoint returns the API's root, from endpoint_override or else the catalog, if there was a login.
func (s *Session) endpoint(catalog *tokens.ServiceCatalog) (string, error) {
	service := s.service
	if service.EndpointOverride != "" {
		return apiRoot(service.EndpointOverride, service.Origin("endpoint_override"))
	}
	if catalog == nil {
		return "", missing(service, "endpoint_override")
	}
	if len(catalog.Entries) == 0 {
		return "", fmt.Errorf("%w: the token has no catalog, as happens without a scope; set %s",
			ErrNotConfigured, service.Origin("project_name"))
	}
	var offered []tokens.Endpoint
	for _, entry := range catalog.Entries {
		if entry.Type == s.serviceType && (service.Name == "" || entry.Name == service.Name) {
			offered = append(offered, entry.Endpoints...)
		}
	}
	for _, wanted := range service.Interfaces {
		for _, e := range offered {
			if e.Interface == wanted && (service.Region == "" || service.Region == e.RegionID || service.Region == e.Region) {
				return apiRoot(e.URL, "the catalog's "+s.serviceType+" endpoint")
			}
		}
	}

	if len(offered) == 0 {
		kind := s.serviceType + " service"
		if service.Name != "" {
			kind += fmt.Sprintf(" named %q (%s)", service.Name, service.Origin("service_name"))
		}
		return "", fmt.Errorf("%w: the catalog has no %s; register it, or set %s",
			ErrNotConfigured, kind, service.Origin("endpoint_override"))
	}
	choices := make([]string, len(offered))
	for i, e := range offered {
		choices[i] = fmt.Sprintf("%s in %q", e.Interface, e.RegionID)
	}
	return "", fmt.Errorf("%w: no %s endpoint matches %s (%s) and %s (%q); the catalog has %s",
		ErrNotConfigured, s.serviceType, service.Origin("valid_interfaces"), strings.Join(service.Interfaces, ", "),
		service.Origin("region_name"), service.Region, strings.Join(choices, ", "))
}

var version = regexp.MustCompile(`(/v\d+(\.\d+)?)?/*$`)

// apiRoot returns an address without its version, if it ends in one, and with a final slash.
// Its errors do not quote the address, which may hold a password.
func apiRoot(address, origin string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("%s is not an http:// or https:// address", origin)
	}
	if u.User != nil {
		return "", fmt.Errorf("%s must not hold a user or password", origin)
	}
	return u.Scheme + "://" + u.Host + version.ReplaceAllString(u.EscapedPath(), "") + "/", nil
}
