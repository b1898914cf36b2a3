# Common Log Format to: client, seconds since March of the year 0 in UTC, time as logged, path.
{
    split(substr($4, 2), at, "[/:]")
    month = (index("MarAprMayJunJulAugSepOctNovDecJanFeb", at[2]) - 1) / 3
    year = at[3] - (month >= 10)
    leap_days = int(year / 4) - int(year / 100) + int(year / 400)
    day = 365 * year + leap_days + int((153 * month + 2) / 5) + at[1]
    zone = (substr($5, 1, 1) == "-" ? -1 : 1) * (substr($5, 2, 2) * 60 + substr($5, 4, 2))
    printf "%s\t%.0f\t%s\t%s\n", $1, ((day * 24 + at[4]) * 60 + at[5] - zone) * 60 + at[6], substr($4, 2), $7
}
