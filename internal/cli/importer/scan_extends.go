package importer

import "fmt"

// definition is a service or a job as one file writes it.
type definition struct {
	path, name string
	at         position
	role       role
	// values counts its own.
	values int
	// base is the service that it extends, if any, and basePath the file of that, if it names one.
	base, basePath string
}

// chargeExtends counts what each service inherits, before compose-go copies it.
func (s *scanner) chargeExtends() {
	byPath := map[[2]string]*definition{}
	byName := map[string]*definition{}
	for _, d := range s.definitions {
		byPath[[2]string{d.path, d.name}] = d
		if d.role != extendedFile {
			byName[d.name] = d
		}
	}
	if len(byName) > maxApps {
		at := position{file: s.definitions[0].at.file}
		s.fail(at.inputError(fmt.Sprintf("there are more than %d services", maxApps), "split the file"))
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
		if d.role == extendedFile || s.firstError != nil {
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
			s.fail(d.at.inputError(fmt.Sprintf("%s extends a chain of more than %d services", d.name, maxExtends),
				"have it extend an earlier one"))
		}
		s.charge(d.at, inherited, 0)
	}
}
