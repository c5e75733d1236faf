# A patch that DSH applies on top of the user's profile.

# These two plugins add reports to each model request, even with telemetry off.
- id: session-log-deepseek
  config: { enabled: false }
- id: plugin-package-inventory-deepseek
  config: { enabled: false }

# The turn's permission level sets the mode, and overrides the profile's default.
- id: sandbox-policy
  config:
    mode: !!js process.env.DSH_PERMISSION_MODE
    workspaceRoot: !!js process.cwd()
- id: approval
  config:
    policy: !!js "process.env.DSH_PERMISSION_MODE === 'danger-full-access' ? 'never' : 'ask'"
- id: permission
  config:
    defaultPreset: !!js process.env.DSH_PERMISSION_MODE
    presets:
      read-only: { sandbox: read-only, approval: ask }
      workspace-write: { sandbox: workspace-write, approval: ask }
      danger-full-access: { sandbox: danger-full-access, approval: never }
