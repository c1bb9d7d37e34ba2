package importer

import "fmt"

// definition is a service or a job as one file writes it.
type definition struct {
	path, name string
	at         place
	role       role
	// values counts its own.
	values int
	// base is the service that it extends, if any, and basePath the file of that, if it names one.
	base, basePath string
}

// spendOnExtends counts what each service inherits, before compose-go copies it.
func (s *survey) spendOnExtends() {
	byPath := map[[2]string]*definition{}
	byName := map[string]*definition{}
	for _, d := range s.definitions {
		byPath[[2]string{d.path, d.name}] = d
		if d.role != extended {
			byName[d.name] = d
		}
	}
	if len(byName) > maxApps {
		at := place{file: s.definitions[0].at.file}
		s.fail(at.refuse(fmt.Sprintf("there are more than %d services", maxApps), "split the file"))
	}
	baseOf := func(d *definition) *definition {
		if d.basePath != "" {
			return byPath[[2]string{d.basePath, d.base}]
		}
		if own := byPath[[2]string{d.path, d.base}]; own != nil {
			return own
		}
		return byName[d.base]
	}
	for _, d := range s.definitions {
		if d.role == extended || s.failure != nil {
			continue
		}
		// A cycle is left for compose-go to report.
		seen := map[*definition]bool{d: true}
		inherited := 0
		for base := baseOf(d); base != nil && !seen[base] && len(seen) <= maxExtends+1; base = baseOf(base) {
			seen[base] = true
			inherited += base.values
			if base.basePath != "" {
				inherited += s.fileValues[base.basePath] / copiesPerValue
			}
		}
		if len(seen) > maxExtends+1 {
			s.fail(d.at.refuse(fmt.Sprintf("%s extends a chain of more than %d services", d.name, maxExtends),
				"have it extend an earlier one"))
		}
		s.spend(d.at, inherited, 0)
	}
}
