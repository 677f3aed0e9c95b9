AllCops:
  TargetRubyVersion: 2.6
  NewCops: disable
  SuggestExtensions: false
Layout/LineLength:
  Max: 140
Style/Documentation:
  AllowedConstants: [PtbAdapter]
# A load error must show even when Ruby's warnings are off.
Style/StderrPuts:
  Enabled: false
Metrics:
  Enabled: false
Style/StringLiterals:
  EnforcedStyle: double_quotes
