package cancel

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// CheckToken returns the covered projects in which the token may cancel, and
// an error for what is wrong with it.
func (s *Service) CheckToken(ctx context.Context) (projects []string, err error) {
	token, _, err := s.gitlab.PersonalAccessTokens.GetSinglePersonalAccessToken(gitlab.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("GitLab doesn't accept the token: %w", err)
	}
	if !slices.Contains(token.Scopes, "api") {
		return nil, fmt.Errorf("the token has the scopes %v, and lacks api", token.Scopes)
	}
	// A project's own account of the token's role is empty if it comes from a shared group. The lists by role are right.
	var covered []*gitlab.Project
	roles := map[int64]gitlab.AccessLevelValue{}
	for _, role := range []gitlab.AccessLevelValue{gitlab.GuestPermissions, gitlab.DeveloperPermissions, gitlab.MaintainerPermissions} {
		listed, err := s.gitlab.projects(ctx, role)
		if err != nil {
			return nil, fmt.Errorf("listing the token's projects: %w", err)
		}
		for _, p := range listed {
			if roles[p.ID] == 0 && s.rules.coversProject(p.PathWithNamespace) {
				covered = append(covered, p)
			}
			roles[p.ID] = role
		}
	}
	if len(covered) == 0 {
		return nil, fmt.Errorf("the token is a member of no project that matches %q", s.rules.Projects)
	}
	for _, p := range covered {
		if problem := s.checkProject(ctx, p, roles[p.ID]); problem != nil {
			err = errors.Join(err, problem)
		} else {
			projects = append(projects, p.PathWithNamespace)
		}
	}
	return projects, err
}

func (s *Service) checkProject(ctx context.Context, p *gitlab.Project, role gitlab.AccessLevelValue) error {
	switch allowed := p.CIRestrictPipelineCancellationRole; {
	case role < gitlab.DeveloperPermissions:
		return fmt.Errorf("the token is less than a Developer in %s", p.PathWithNamespace)
	case allowed == "no_one":
		return fmt.Errorf("%s lets no one cancel pipelines", p.PathWithNamespace)
	case allowed == "maintainer" && role < gitlab.MaintainerPermissions:
		return fmt.Errorf("%s lets only Maintainers cancel pipelines, and the token is a Developer", p.PathWithNamespace)
	}
	locked, err := s.lockedBranches(ctx, p, role)
	if err != nil {
		return fmt.Errorf("reading the protected branches of %s: %w", p.PathWithNamespace, err)
	}
	if len(locked) > 0 {
		return fmt.Errorf("the token can't cancel on the protected branch %q of %s, since it may neither push nor merge to it", locked[0], p.PathWithNamespace)
	}
	return nil
}

// lockedBranches lists the branches that the rules cover, and on which the token can't cancel.
// On a protected branch, GitLab lets only those cancel who may push or merge to it.
func (s *Service) lockedBranches(ctx context.Context, p *gitlab.Project, role gitlab.AccessLevelValue) (locked []string, err error) {
	if !s.rules.DefaultBranch && !s.rules.ProtectedBranches {
		return nil, nil
	}
	filter := &gitlab.ListBranchesOptions{ListOptions: fullPage}
	if !s.rules.ProtectedBranches {
		filter.Search = &p.DefaultBranch
	}
	branches, err := allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.Branch, *gitlab.Response, error) {
		return s.gitlab.Branches.ListBranches(p.ID, filter, o...)
	})
	if err != nil {
		return nil, err
	}
	for _, b := range branches {
		if b.Protected && !s.rules.spares(b.Default, true) && !b.CanPush && !b.DevelopersCanMerge {
			locked = append(locked, b.Name)
		}
	}
	if len(locked) == 0 || role < gitlab.MaintainerPermissions {
		return locked, nil
	}
	// A branch doesn't say whether Maintainers may merge to it, but its protection rules do.
	protections, err := allPages(ctx, func(o ...gitlab.RequestOptionFunc) ([]*gitlab.ProtectedBranch, *gitlab.Response, error) {
		return s.gitlab.ProtectedBranches.ListProtectedBranches(p.ID, &gitlab.ListProtectedBranchesOptions{ListOptions: fullPage}, o...)
	})
	for _, protection := range protections {
		if slices.ContainsFunc(protection.MergeAccessLevels, func(who *gitlab.BranchAccessDescription) bool {
			return who.UserID == 0 && who.GroupID == 0 && who.AccessLevel > gitlab.NoPermissions && who.AccessLevel <= role
		}) {
			pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(protection.Name), `\*`, ".*") + "$")
			locked = slices.DeleteFunc(locked, pattern.MatchString)
		}
	}
	return locked, err
}
