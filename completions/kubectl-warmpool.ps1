# Completes kubectl-warmpool in PowerShell. Load this file from your profile.
Register-ArgumentCompleter -Native -CommandName kubectl-warmpool -ScriptBlock {
    param($typed, $command, $cursor)
    $words = @($command.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.StartOffset -lt $cursor } | ForEach-Object { $_.Extent.Text })
    if (-not $typed) { $words += '""' }
    $flag = if ($typed -match '^-[^=]*=') { $Matches[0] } else { '' }
    kubectl-warmpool __complete @words | Select-Object -SkipLast 1 | ForEach-Object {
        $name, $help = $_ -split "`t", 2
        if (-not $help) { $help = $name }
        [System.Management.Automation.CompletionResult]::new("$flag$name", $name, 'ParameterValue', $help)
    }
}
