package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
)

// extractDependencies moves each depends_on out of compose-go's tree. compose-go looks for cycles by walking every
// path, which takes too long for a few dozen services, so checkDependencies does that work.
func (p *project) extractDependencies(tree map[string]any) error {
	for _, section := range []string{"services", "jobs"} {
		entries, _ := tree[section].(map[string]any)
		for name, entry := range entries {
			fields, _ := entry.(map[string]any)
			if fields["depends_on"] == nil {
				continue
			}
			var dependencies types.DependsOnConfig
			if err := loader.Transform(fields["depends_on"], &dependencies); err != nil {
				return err
			}
			p.dependsOn[name] = dependencies
			delete(fields, "depends_on")
		}
	}
	return nil
}

// checkDependencies refuses what Compose refuses of depends_on.
func (p *project) checkDependencies() error {
	const fix = "correct its depends_on"
	for _, s := range p.services {
		own := s.config.Name
		about := s.about(s.key.get("depends_on"))
		for _, name := range slices.Sorted(maps.Keys(s.config.DependsOn)) {
			_, isService := p.Services[name]
			_, isJob := p.Jobs[name]
			_, isOff := p.DisabledServices[name]
			switch {
			case isService, isJob && s.triggers != nil, isOff && !s.config.DependsOn[name].Required:
			case isOff:
				return about.inputError(fmt.Sprintf("%s depends on %s, whose profile is off", own, name),
					"pass that as --profile")
			case isJob:
				return about.inputError(fmt.Sprintf("%s depends on the job %s, and only a job may", own, name), fix)
			default:
				return about.inputError(fmt.Sprintf("%s depends on %s, and there is no such service", own, name), fix)
			}
		}
	}
	done := map[*service]bool{}
	for _, s := range p.services {
		if cycle := s.findCycle(nil, done); cycle != nil {
			const limit = 10
			if len(cycle) > limit {
				cycle = append(cycle[:limit-2], "...", cycle[0])
			}
			first := p.hosts[cycle[0]]
			about := first.about(first.key.get("depends_on"))
			return about.inputError("there is a dependency cycle: "+strings.Join(cycle, " -> "), "remove one of these")
		}
	}
	return nil
}

// findCycle is a depth-first search. The chain names the services that led here, and done is false for those.
func (s *service) findCycle(chain []string, done map[*service]bool) []string {
	chain = append(chain, s.config.Name)
	switch finished, met := done[s]; {
	case finished:
		return nil
	case met:
		return chain[slices.Index(chain, s.config.Name):]
	}
	done[s] = false
	for _, first := range s.dependencies() {
		if cycle := first.findCycle(chain, done); cycle != nil {
			return cycle
		}
	}
	done[s] = true
	return nil
}

func (s *service) dependencies() (all []*service) {
	for _, name := range slices.Sorted(maps.Keys(s.config.DependsOn)) {
		if first := s.p.hosts[name]; first != nil {
			all = append(all, first)
		}
	}
	return all
}

// noteDependencies says what has become of depends_on, and of the host names that only a service's code knows.
func (s *service) noteDependencies() {
	k := s.key.get("depends_on")
	var called, uncalled []string
	for _, name := range slices.Sorted(maps.Keys(s.config.DependsOn)) {
		first := s.p.hosts[name]
		item := k.get(name)
		item.consumeEach("condition", "required")
		item.get("restart").consumeIf("false")
		awaited := s.config.DependsOn[name].Condition == types.ServiceConditionCompletedSuccessfully
		switch {
		case first == nil:
			s.note(item, dropped+"%s was not imported", name)
		case first.isOneShot() && s.isOneShot():
			s.note(item, dropped+"releases and jobs run in no set order; join the two commands in one")
		case awaited && first.triggers == nil:
		case first.isOneShot():
			s.note(item, dropped+"%s is no service that could be waited for or called", name)
		case !s.calls[first]:
			item.consume()
			uncalled = append(uncalled, name)
		case !s.isOneShot() && item != nil:
			called = append(called, name)
		}
	}
	if len(uncalled) > 0 {
		s.remark(k,
			dropped+"the host name of %s does not resolve, and an app waits only for those that it refers to; "+
				"for each that it calls, pass it an address such as ${app.%s} in env", firstFew(uncalled),
			s.p.hosts[uncalled[0]].Name)
	}
	if len(called) > 0 {
		s.remark(k, "only its first deploy waits for %s to be ready, "+
			"and not for one that refers back to it; have it try again when a call fails",
			firstFew(called))
	}
}
