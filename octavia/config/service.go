package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ovnlb/octavia/config/oslo"
)

const defaultTimeout = time.Minute

// Service says how to authenticate with Keystone and find one OpenStack API.
type Service struct {
	Section string // where its credentials came from
	Credentials

	Region, Name, EndpointOverride string
	Interfaces                     []string // in order of preference
	// LikelyRegion is tried first when no Region is set.
	LikelyRegion string

	CAFiles           []string
	SystemCAs         bool // trust the system's authorities besides those of CAFiles
	CertFile, KeyFile string
	Insecure          bool
	Timeout           time.Duration

	origins map[string]string
}

// Credentials are the options of keystoneauth's plugins.
type Credentials struct {
	AuthType, AuthURL string

	User, UserDomain, ApplicationCredential      Ref
	Password, Token, ApplicationCredentialSecret Secret
	Project, ProjectDomain, Domain               Ref
	SystemScope, TrustID                         string
}

// Ref identifies something in Keystone, by ID or else by name.
type Ref struct{ ID, Name string }

// Origin names an option for a message, as the operator wrote it or should write it:
// "cafile" may give "[service_auth] cafile" or "[neutron] ca_certificates_file".
func (s Service) Origin(option string) string {
	return cmp.Or(s.origins[option], "["+s.Section+"] "+option)
}

// readOctavia prefers the region and interface of Neutron, because installers name them only there.
func readOctavia(serviceAuth oslo.Section, neutron Service, conf *oslo.Conf) Service {
	service := readService(chain{serviceAuth}, chain{authSection(serviceAuth, conf)})
	service.LikelyRegion = neutron.Region
	if !serviceAuth.IsSet("valid_interfaces") {
		service.Interfaces = slices.Compact(slices.Concat(neutron.Interfaces, service.Interfaces))
	}
	return service
}

// readNeutron fills what [neutron] lacks from [service_auth], unless it has its own auth_url.
// That reads both Zed's files, with credentials in [service_auth] alone, and later ones.
func readNeutron(neutron, serviceAuth oslo.Section, conf *oslo.Conf) Service {
	own, shared := authSection(neutron, conf), authSection(serviceAuth, conf)
	if own.Text("auth_url") == "" {
		return readService(chain{neutron, serviceAuth}, chain{own, shared})
	}
	service := readService(chain{neutron}, chain{own})
	service.AuthType = cmp.Or(service.AuthType, shared.Text("auth_type"))
	return service
}

func authSection(section oslo.Section, conf *oslo.Conf) oslo.Section {
	if name := section.Text("auth_section"); name != "" {
		return conf.Declare(name, credentialOptions...)
	}
	return section
}

// A chain is a list of sections in which the first to set an option wins.
type chain []oslo.Section

// zedNames are [neutron]'s names from before it took keystoneauth's options.
var zedNames = map[string]string{
	"endpoint_override": "endpoint",
	"valid_interfaces":  "endpoint_type",
	"cafile":            "ca_certificates_file",
}

func readService(session, credentials chain) Service {
	s := Service{Timeout: defaultTimeout, origins: map[string]string{}}
	s.readCredentials(credentials)
	s.Region = s.text(session, "region_name")
	s.CertFile = s.text(session, "certfile")
	s.KeyFile = s.text(session, "keyfile")
	// These two single out one API, so they are not inherited.
	s.Name = s.text(session[:1], "service_name")
	s.EndpointOverride = s.text(session[:1], "endpoint_override")
	s.origins["endpoint_override"] = cmp.Or(s.origins["endpoint_override"], "["+session[0].Name+"] endpoint_override")

	s.readAuthorities(session)
	if section, name, ok := s.locate(session, "insecure"); ok {
		s.Insecure = section.Bool(name)
	}
	if section, name, ok := s.locate(session, "timeout"); ok {
		s.Timeout = cmp.Or(time.Duration(section.Float(name, 0)*float64(time.Second)), defaultTimeout)
	}
	section, name, _ := s.locate(session, "valid_interfaces")
	s.Interfaces = readInterfaces(section, name)
	return s
}

func (s *Service) readCredentials(c chain) {
	ref := func(prefix string) Ref { return Ref{s.text(c, prefix+"_id"), s.text(c, prefix+"_name")} }
	defaultDomain := ref("default_domain")
	s.Credentials = Credentials{
		AuthType:                    s.text(c, "auth_type"),
		AuthURL:                     s.text(c, "auth_url"),
		User:                        Ref{s.text(c, "user_id"), s.text(c, "username")},
		UserDomain:                  cmp.Or(ref("user_domain"), defaultDomain),
		Password:                    Secret(s.text(c, "password")),
		Token:                       Secret(s.text(c, "token")),
		ApplicationCredential:       ref("application_credential"),
		ApplicationCredentialSecret: Secret(s.text(c, "application_credential_secret")),
		Project:                     ref("project"),
		ProjectDomain:               cmp.Or(ref("project_domain"), defaultDomain),
		Domain:                      ref("domain"),
		SystemScope:                 s.text(c, "system_scope"),
		TrustID:                     s.text(c, "trust_id"),
	}
	s.Section = c[len(c)-1].Name
	if slices.ContainsFunc([]string{"password", "token", "application_credential_secret"}, c[0].IsSet) {
		s.Section = c[0].Name
	}
}

// readAuthorities gathers those of every section, since an inherited login may meet another
// authority at Keystone than at the API.
func (s *Service) readAuthorities(c chain) {
	var origins []string
	for _, section := range c {
		if file := s.text(chain{section}, "cafile"); file != "" {
			s.CAFiles = append(s.CAFiles, file)
			origins = append(origins, s.Origin("cafile"))
		}
	}
	s.SystemCAs = s.text(c[len(c)-1:], "cafile") == ""
	s.origins["cafile"] = strings.Join(origins, " and ")
}

// locate returns the section that sets an option and the name it uses, and notes both for Origin.
func (s *Service) locate(c chain, option string) (section oslo.Section, name string, ok bool) {
	for _, section := range c {
		name := option
		if section.Name == "neutron" && !section.IsSet(option) {
			name = cmp.Or(zedNames[option], option)
		}
		if section.IsSet(name) {
			s.origins[option] = "[" + section.Name + "] " + name
			return section, name, true
		}
	}
	return c[0], option, false
}

func (s *Service) text(c chain, option string) string {
	section, name, _ := s.locate(c, option)
	return section.Text(name)
}

func readInterfaces(section oslo.Section, option string) []string {
	var interfaces []string
	for _, item := range section.List(option) {
		name := strings.TrimSuffix(strings.ToLower(item), "url")
		if name != "public" && name != "internal" && name != "admin" {
			section.Reject(option, "expected public, internal or admin, found %.60q", item)
		}
		interfaces = append(interfaces, name)
	}
	if len(interfaces) == 0 {
		return []string{"public"}
	}
	return interfaces
}
