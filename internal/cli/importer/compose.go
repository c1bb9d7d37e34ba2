package importer

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/belay-run/belay/internal/core/model"
)

// service is a Compose service or job, and the app that it becomes.
type service struct {
	*app
	p      *project
	config types.ServiceConfig
	key    *key
	// triggers is set for a job.
	triggers *types.TriggerConfig
	// waiters are the services that start once this one has ended.
	waiters []*service
	// merged says that it has become the release of one of its waiters.
	merged bool

	// env has the variables as Compose would set them.
	env variables
	// links has the names by which only this service reaches others.
	links map[string]*service
	// moved has the place under $BELAY_FILES of each file that Compose would mount elsewhere.
	moved []*movedFile
	// calls has the services that it has been given an address of.
	calls map[*service]bool
	// callers are the others that have its address, and dependents those with it in their depends_on.
	callers, dependents []*service
	// ordersUpdates says that the file chooses whether an old instance stops first.
	ordersUpdates bool
	// main is the port that becomes the main one once any is named, or 0 for the first that is.
	main int32
	// imagePort is that of a well-known image, or 0.
	imagePort int32
	// http has the ports that are known to speak HTTP.
	http map[int32]bool
}

// compose makes an app of each service and job.
func (im *importer) compose(ctx context.Context, files []file) ([]*app, error) {
	p, err := im.load(ctx, files)
	if err != nil {
		return nil, err
	}
	if err := p.collectServices(); err != nil {
		return nil, err
	}
	if err := p.checkDependencies(); err != nil {
		return nil, err
	}
	// Each step runs for every service before the next begins: a caller must know its callee's ports, and may add to
	// them.
	for _, step := range []func(*service){
		(*service).readEnv, (*service).declarePorts, (*service).convert, (*service).route, (*service).convertOneShot,
		(*service).skipImageCheck, (*service).checkPostgres, (*service).noteDependencies, (*service).noteUnreachable,
	} {
		for _, s := range p.services {
			step(s)
			if im.firstError != nil {
				return nil, im.firstError
			}
		}
	}
	p.noteDefaults()
	var apps []*app
	for _, s := range p.services {
		im.noteUnconsumed(s.key, s.Name)
		if !s.merged {
			apps = append(apps, s.app)
		}
	}
	// The scanner has already noted the other top-level keys.
	for _, name := range resources {
		im.noteUnusedResources(p.root.get(name))
	}
	return apps, nil
}

// noteUnusedResources names what no service has used of a section such as volumes.
func (im *importer) noteUnusedResources(section *key) {
	for _, resource := range section.items() {
		if !resource.consumed && !resource.visited {
			resource.name = section.name
		}
	}
	im.noteUnconsumed(section, "")
}

// collectServices makes a service of each that is to be imported, in the order of the file.
func (p *project) collectServices() error {
	add := func(section string, config types.ServiceConfig, triggers *types.TriggerConfig) {
		k := p.root.get(section, config.Name)
		config.DependsOn = p.dependsOn[config.Name]
		spec := &model.Spec{
			Image: &model.Image{Ports: map[string]int32{}},
			Env:   map[string]string{},
			Files: map[string]*model.File{},
		}
		p.services = append(p.services, &service{
			app:       &app{Manifest: &model.Manifest{Spec: spec}, origin: k.at},
			p:         p,
			config:    config,
			key:       k,
			triggers:  triggers,
			links:     map[string]*service{},
			calls:     map[*service]bool{},
			http:      map[int32]bool{},
			imagePort: defaultPortOf(p.placeholders.reveal(config.Image)),
		})
	}
	for _, config := range p.Services {
		if config.Provider != nil {
			p.skip(p.root.get("services", config.Name),
				"a provider runs it, and belay has none; give the others its address in env")
		} else {
			add("services", config, nil)
		}
	}
	for name, entry := range p.Jobs {
		add("jobs", types.ServiceConfig{
			Name:          name,
			ContainerSpec: entry.ContainerSpec,
			WorkloadSpec:  entry.WorkloadSpec,
		}, cmp.Or(entry.Triggers, &types.TriggerConfig{}))
	}
	profiles, err := p.skipProfiles()
	switch {
	case err != nil:
		return err
	case len(p.services) == 0 && len(profiles) > 0:
		return p.main.at(0).inputError("every service is in a profile",
			"pass --profile with one of "+strings.Join(profiles, ", "))
	case len(p.services) == 0:
		return p.noServices()
	}
	slices.SortFunc(p.services, func(a, b *service) int {
		return cmp.Or(cmp.Compare(a.origin.file, b.origin.file), cmp.Compare(a.origin.line, b.origin.line),
			cmp.Compare(a.config.Name, b.config.Name))
	})
	p.assignNames()
	return nil
}

func (p *project) skip(k *key, advice string) {
	k.consume()
	p.note(k.about(""), dropped+"%s", advice)
}

// skipProfiles names the services whose profiles are off, and returns all the profiles that there are.
func (p *project) skipProfiles() ([]string, error) {
	known := map[string]bool{}
	for _, k := range slices.Concat(p.root.get("services").items(), p.root.get("jobs").items()) {
		profiles := k.get("profiles")
		profiles.consume()
		for _, profile := range profiles.items() {
			known[profile.text()] = true
		}
		_, isService := p.Services[k.name]
		if _, isJob := p.Jobs[k.name]; !isService && !isJob && len(profiles.items()) > 0 {
			p.skip(k, "its profile is off; pass --profile "+profiles.items()[0].text()+" to import it")
		}
	}
	all := slices.Sorted(maps.Keys(known))
	for _, profile := range p.Options.Profiles {
		if !known[profile] && profile != "*" {
			return nil, p.main.at(0).inputError("no service has the profile "+model.Quote(profile),
				"the file's profiles are: "+cmp.Or(strings.Join(all, ", "), "none"))
		}
	}
	return all, nil
}

// assignNames gives each service its app's name, and learns what the others call it.
func (p *project) assignNames() {
	var written []string
	for _, s := range p.services {
		written = append(written, s.config.Name)
	}
	names := p.appNames(written)
	byName := map[string]*service{}
	p.hosts = map[string]*service{}
	for _, s := range p.services {
		s.Name = names[s.config.Name]
		byName[s.config.Name] = s
		p.noteRenamed(s.about(s.key), s.config.Name)
		hosts := []string{s.config.Name, s.config.ContainerName, s.config.Hostname}
		for _, network := range s.config.Networks {
			if network != nil {
				hosts = append(hosts, network.Aliases...)
			}
		}
		for _, host := range hosts {
			if host != "" && host != "localhost" {
				p.hosts[strings.ToLower(host)] = s
			}
		}
	}
	maps.Copy(p.hosts, byName)
	for _, s := range p.services {
		s.key.get("links").consume()
		for _, link := range s.config.Links {
			if name, alias, aliased := strings.Cut(link, ":"); aliased {
				s.links[alias] = byName[name]
				p.linked[alias] = true
			}
		}
		for _, first := range s.dependencies() {
			first.dependents = append(first.dependents, s)
			if s.config.DependsOn[first.config.Name].Condition == types.ServiceConditionCompletedSuccessfully {
				first.waiters = append(first.waiters, s)
			}
		}
		for _, volume := range s.config.Volumes {
			p.volumeUsers[volume.Source] = append(p.volumeUsers[volume.Source], s)
		}
	}
}

// builtImage stands in for the image of a service that has only a build. Those that build alike get the same.
func (s *service) builtImage() string {
	first := s.p.services[slices.IndexFunc(s.p.services, func(other *service) bool {
		return reflect.DeepEqual(other.config.Build, s.config.Build)
	})]
	return cmp.Or(first.literal(first.key.get("image"), first.config.Image), "registry.example/"+first.Name)
}

func (s *service) about(k *key) noteTarget { return cmp.Or(k, s.key).about(s.Name) }

// literal returns the text of a field that cannot refer to a secret. It fails the import if the text has one.
func (s *service) literal(k *key, text string) string {
	text = s.p.unmask(text)
	if s.p.placeholders.hasSecret(text) {
		about := s.about(k)
		s.p.fail(about.inputError(about.key+": "+s.p.placeholders.redact(text)+" would write a secret into "+
			"the manifest",
			"if that variable is no secret, pass --secrets inline"))
	}
	return s.p.placeholders.redact(text)
}

// remark adds a note on a key, or with nil on the whole service. It does not consume the key.
func (s *service) remark(k *key, format string, args ...any) { s.p.note(s.about(k), format, args...) }

// note consumes a key, and says something about it.
func (s *service) note(k *key, format string, args ...any) {
	k.consume()
	s.remark(k, format, args...)
}

// set consumes a key, if there is one, and makes the change that it stands for.
func (s *service) set(k *key, change func(*model.Spec)) {
	if k.consume() {
		s.p.set(s.about(k), s.Spec, change)
	}
}
