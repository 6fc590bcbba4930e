"""Site plug-ins. Each expands a `symbayes` fence, which holds a recipe, and fails the build if the recipe fails."""
