package importer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/errdefs"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/core/model"
)

// project is some Compose files, merged and checked.
type project struct {
	*importer
	*types.Project
	main file
	// rootEnv has the variables of the given files. An included file may add its own.
	rootEnv variables
	// root has every key of the files.
	root      *key
	positions map[model.FieldPath]position

	services []*service
	// hosts has each name by which one service reaches another.
	hosts map[string]*service
	// linked has the names that only links give.
	linked      map[string]bool
	volumeUsers map[string][]*service
	dependsOn   map[string]types.DependsOnConfig

	// usedAsText says, of each value of the files that has a variable, whether it is used as text that the app sees.
	usedAsText map[string]bool
	// referenced has the variables that the files name.
	referenced map[string]bool
	// includedEnv has the variables of the included files' own env files, by NAME=VALUE.
	includedEnv variables
	// exposed caches what exposeAddress has made of each placeholder.
	exposed map[string]string
}

// load reads the files as `docker compose -f` would.
func (im *importer) load(ctx context.Context, files []file) (*project, error) {
	p := &project{
		importer:    im,
		main:        files[0],
		positions:   map[model.FieldPath]position{},
		linked:      map[string]bool{},
		volumeUsers: map[string][]*service{},
		dependsOn:   map[string]types.DependsOnConfig{},
		usedAsText:  map[string]bool{},
		referenced:  map[string]bool{},
		includedEnv: variables{},
		exposed:     map[string]string{},
	}
	if err := p.readVariables(); err != nil {
		return nil, err
	}
	details := types.ConfigDetails{WorkingDir: p.main.folder, Environment: types.Mapping{}}
	for name, v := range p.rootEnv {
		details.Environment[name] = v.text
	}
	s := &scanner{project: p, aliased: map[*yaml.Node]bool{}, fileValues: map[string]int{}, sizes: map[string]int{}}
	for _, f := range files {
		if err := s.file(f, rootFile, scope{env: p.rootEnv, folder: p.main.folder}); err != nil {
			return nil, err
		}
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: f.path(), Content: []byte(f.text)})
	}
	// An item of a list has no name. An included file that is missing is left for compose-go to report.
	_, includes := p.positions["include"]
	if !includes && !slices.ContainsFunc(s.definitions, func(d *definition) bool { return d.name != "" }) {
		return nil, p.noServices()
	}
	s.chargeExtends()
	if im.firstError != nil {
		return nil, im.firstError
	}
	unset, err := captureWarnings(func() error { return p.parse(ctx, details) })
	switch {
	case im.firstError != nil:
		return nil, im.firstError
	case err != nil:
		return nil, p.explain(err)
	}
	for name := range unset {
		// The others are from included files' env files, where they may be part of a password.
		if p.referenced[name] {
			im.note(p.main.about("${"+name+"}"),
				"it is not set, so it became empty; set it and import again, or write $$ for a $ that is text")
		}
	}
	extension := filepath.Ext(p.main.name)
	override := strings.TrimSuffix(p.main.path(), extension) + ".override" + extension
	if exists(override) && s.fileValues[override] == 0 {
		im.note(p.main.about(filepath.Base(override)), dropped+"name it as a second file to merge it")
	}
	return p, nil
}

func (p *project) noServices() error {
	return p.main.at(0).inputError("there are no services",
		`a Compose file lists them under "services:", and import reads only that and a Procfile`)
}

// readVariables reads what ${NAME} may stand for. The shell comes before any file.
func (p *project) readVariables() error {
	paths := p.EnvFiles
	if beside := filepath.Join(p.main.folder, ".env"); len(paths) == 0 && exists(beside) {
		paths = []string{displayPath(beside)}
	}
	shell := p.shell()
	p.rootEnv = variables{}
	err := p.readEnvFiles(paths, p.rootEnv, shell)
	maps.Copy(p.rootEnv, shell)
	return err
}

// parse takes compose-go's steps one by one, so as to see the keys before defaults are added to them.
func (p *project) parse(ctx context.Context, details types.ConfigDetails) error {
	chosen := p.rootEnv[consts.ComposeProjectName].text
	if p.Options.Name != nil {
		chosen = *p.Options.Name
	}
	var options *loader.Options
	tree, err := loader.LoadModelWithContext(ctx, details, func(o *loader.Options) {
		options = o
		o.SetProjectName(cmp.Or(loader.NormalizeProjectName(cmp.Or(chosen, filepath.Base(p.main.folder))), "default"),
			loader.NormalizeProjectName(chosen) != "")
		o.SkipNormalization = true
		o.SkipResolveEnvironment = true
		o.SkipResolveLabels = true
		o.MaxNodeVisits = 2 * maxValues
		o.Interpolate.Substitute = p.substitute
		o.Profiles = p.Options.Profiles
		if len(o.Profiles) == 0 {
			list := p.placeholders.reveal(p.rootEnv[consts.ComposeProfiles].text)
			o.Profiles = strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		}
	})
	if err != nil || p.firstError != nil {
		return cmp.Or(p.firstError, err)
	}
	p.root = p.buildKeys("", "", p.main.at(0), tree)
	if p.Options.Name == nil {
		p.setPrefix(cmp.Or(chosen, p.root.get("name").text()))
	}
	name, _ := options.GetProjectName()
	name = cmp.Or(loader.NormalizeProjectName(name), "default")
	options.SetProjectName(name, true)
	tree["name"] = name
	tree, err = loader.Normalize(tree, details.Environment)
	if err != nil {
		return err
	}
	if err := p.extractDependencies(tree); err != nil {
		return err
	}
	p.Project, err = loader.ModelToProject(tree, options, details)
	return err
}

// substitute fills in a value's variables. Those of an included file's own .env are first seen here.
func (p *project) substitute(text string, lookUp template.Mapping) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	filled, err := template.Substitute(text, func(name string) (string, bool) {
		value, set := lookUp(name)
		if p.rootEnv[name].from == fromShell && !p.referenced[name] {
			p.note(p.main.about("${"+name+"}"), "its value is the one that your shell has now")
		}
		p.referenced[name] = true
		if !p.charge(p.main.at(0), 0, len(p.placeholders.reveal(value))) {
			return "", true
		}
		return p.mask(name, value, position{file: "an included file's .env"}), set
	})
	if usedAsText, scanned := p.usedAsText[text]; scanned && !usedAsText {
		filled = p.unmask(filled)
	}
	return filled, err
}

var (
	validating = regexp.MustCompile(`^validating .*?: +`)
	keyPath    = regexp.MustCompile(
		`\b(?:services|jobs|volumes|networks|secrets|configs)(?:\.[\w-]+)+|service "([^"]+)"`)
	unknownKey = regexp.MustCompile(`^(\S*) ?(?:additional properties '([^']*)'|false schema)`)
)

// explain turns an error of compose-go's into one with a line and a fix, and without any secret value.
//
// It reads the text only to word the message, and only where there is nothing else to go by. compose-go keeps the key
// of a schema violation in an unexported field with no Unwrap, and makes its other errors with fmt.Errorf.
func (p *project) explain(err error) error {
	cause := strings.TrimSuffix(p.redactValues(err.Error()), ": "+errdefs.ErrInvalid.Error())
	cause = validating.ReplaceAllString(cause, "")
	fix := "check the file with `docker compose config`"
	var names []string
	if match := unknownKey.FindStringSubmatch(cause); match != nil {
		names = slices.DeleteFunc(append(strings.Split(match[1], "."), match[2]), func(name string) bool {
			return name == ""
		})
		cause = strings.Join(names, ".") + ": Compose has no such key"
		fix = "check its spelling and indentation, or start it with x-"
	} else if match := keyPath.FindStringSubmatch(cause); match != nil && match[1] != "" {
		names = []string{"services", match[1]}
	} else if match != nil {
		names = strings.Split(match[0], ".")
	}
	_, unset := errors.AsType[*template.MissingRequiredError](err)
	switch {
	case strings.HasPrefix(cause, "failed to read"):
		// The rest quotes a line, which may hold a secret. The scanner's own reading does not rule this out: in a
		// nested include compose-go may resolve a relative env_file to another file.
		cause = "the env file of an included file cannot be read"
		fix = "save it as UTF-8, with a NAME=VALUE on each line"
	case unset:
		fix = "set it in your shell or in .env"
	case p.placeholders.anyIn(err.Error()):
		fix = "if that variable is no secret, pass --secrets inline"
	}
	at := p.main.at(0)
	var path model.FieldPath
	for _, name := range names {
		path = path.Key(name)
		at = cmp.Or(p.positions[path], at)
	}
	const maxLength = 400
	words := []rune(strings.Join(strings.Fields(cause), " "))
	if len(words) > maxLength {
		words = slices.Concat(words[:maxLength], []rune("..."))
	}
	return at.inputError(string(words), fix)
}
