package rancher

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/rancheraccount"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	rancherNamespace = "cattle-system"
	accountName      = "slipway-rancher"
	artifactName     = "kontainer-engine-driver-" + driverName
)

//go:embed setup.yaml.tmpl
var setupTemplate string

// Setup is an administrator's choices for installing the driver in Rancher.
type Setup struct {
	// URL is where Rancher downloads the driver.
	URL string
	// Checksum is the driver's SHA-256, in hexadecimal.
	Checksum string
	// Namespaces are where Rancher's users may have clusters. The first is the default.
	Namespaces []string
	// APIGroups are those that cluster templates use beyond Cluster API's own.
	APIGroups []string
	// Register names the systems, of ArgoCD and Verrazzano, in whose namespaces the driver may register clusters.
	Register []string
}

// Manifests returns the objects that install the driver, and Rancher's Helm values as a comment after them.
func (s Setup) Manifests() (string, error) {
	address, err := s.address()
	problems := []error{err, validateNamespaces(s.Namespaces)}
	if sum, err := hex.DecodeString(s.Checksum); err != nil || len(sum) != sha256.Size {
		problems = append(problems, problem.New("the checksum must be a SHA-256: 64 hexadecimal digits"))
	}
	for _, group := range s.APIGroups {
		if len(validation.IsDNS1123Subdomain(group)) > 0 {
			problems = append(problems, problem.New("%q is not the name of an API group; list each group in full", group))
		}
	}
	for _, system := range s.Register {
		if system != string(v1.RegisterArgoCD) && system != string(v1.RegisterVerrazzano) {
			problems = append(problems, problem.New("%q needs no rights of its own; name ArgoCD or Verrazzano", system))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return "", err
	}
	s.URL = address
	return s.render("manifests")
}

// HelmValues returns the values for Rancher's chart that pass the driver's environment variables into its jail.
func (s Setup) HelmValues() (string, error) {
	if err := validateNamespaces(s.Namespaces); err != nil {
		return "", err
	}
	return s.render("values")
}

// address ends the URL with the checksum. Rancher downloads again only when the URL changes, and never sends a fragment.
func (s Setup) address() (string, error) {
	address, err := url.Parse(s.URL)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return "", problem.New("the driver's URL must start with https:// or http:// and a host")
	}
	if !regexp.MustCompile(`^` + artifactName + `($|[-_.])`).MatchString(path.Base(address.Path)) {
		return "", problem.New("Rancher names a driver after its file, so the URL must end in a name such as %s-linux-amd64", artifactName)
	}
	address.Fragment = "sha256=" + strings.ToLower(s.Checksum)
	return address.String(), nil
}

func (s Setup) render(name string) (string, error) {
	if len(s.Namespaces) == 0 {
		return "", problem.New("name at least one namespace for Rancher's clusters")
	}
	set := template.New("").Funcs(sprig.HermeticTxtFuncMap())
	include := func(name string) (string, error) {
		var text strings.Builder
		err := set.ExecuteTemplate(&text, name, s)
		return text.String(), err
	}
	if _, err := set.Funcs(template.FuncMap{"include": include}).Parse(setupTemplate); err != nil {
		return "", err
	}
	return include(name)
}

// Checksum returns the SHA-256 of a driver binary, after checking that it could start in Rancher's jail.
func Checksum(name string) (string, error) {
	binary, err := os.ReadFile(name)
	if err != nil {
		return "", problem.New("%v", err)
	}
	program, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", problem.New(`%s is not a Linux program; "make dist" builds the driver`, name)
	}
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", problem.New(`%s needs shared libraries, which Rancher's jail may lack; "make dist" builds a static driver`, name)
	}
	sum := sha256.Sum256(binary)
	return hex.EncodeToString(sum[:]), nil
}

// Kubeconfig returns the kubeconfig of the service account that Manifests made, for the given address of the API.
func Kubeconfig(ctx context.Context, admin *object.Client, server string) ([]byte, error) {
	if address, err := url.Parse(server); err != nil || address.Scheme != "https" || address.Host == "" {
		return nil, problem.New("the server's address must start with https:// and a host")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ref := object.NewRef(gvr.Secret, v1.SystemNamespace, accountName)
	if _, err := admin.Get(ctx, ref); object.IsAbsent(err) {
		return nil, problem.New(`the driver has no service account yet; apply the output of "slipway rancher manifests" first`)
	} else if err != nil {
		return nil, fmt.Errorf("reading the driver's token: %w", err)
	}
	secret, err := rancheraccount.WaitForToken(ctx, admin, ref)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"admin": {Server: server, CertificateAuthorityData: secret.Data[corev1.ServiceAccountRootCAKey]}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{accountName: {Token: string(secret.Data[corev1.ServiceAccountTokenKey])}},
		Contexts:       map[string]*clientcmdapi.Context{"admin": {Cluster: "admin", AuthInfo: accountName}},
		CurrentContext: "admin",
	})
}
